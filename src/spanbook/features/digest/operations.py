"""The operation that explains a run."""

from typing import TYPE_CHECKING

from spanbook.features.shared.operation import Query
from spanbook.features.shared.parameters import Reference
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.digest import digest
    from spanbook.storage.snapshot import Snapshot


class Digest(Query["digest.Digest"], frozen=True):
    """What went wrong in a run, with the spans that show it; what could not be checked; where time and money went."""

    command, rows = "digest", "findings"
    needs = "viewer"
    alias = "/api/runs/{run}"
    run: Reference = "last"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "digest.Digest":
        from spanbook.features.digest.digest import digest

        return digest(snapshot, self.run, settings=settings)
