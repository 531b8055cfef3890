"""The operation that ranks runs by suspicion."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.parameters import FilteredByAnything, Limit, Offset
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.triage import results
    from spanbook.storage.snapshot import Snapshot


class Triage(FilteredByAnything["results.Triage"], kw_only=True, frozen=True):
    """Rank runs by how likely they are to have gone wrong, even without an error, and group them into failure modes."""

    command, rows = "triage", "runs"
    needs = "viewer"
    limit: Limit = 20
    offset: Offset = 0
    mode: Annotated[str, Meta(description="only the runs of the failure mode with this id")] | None = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.Triage":
        from spanbook.features.triage.triage import triage

        return triage(snapshot, self.run_filter(snapshot, settings), settings, self.limit, self.offset, self.mode)
