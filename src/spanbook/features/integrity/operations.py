"""The operation that checks stored traces."""

from typing import TYPE_CHECKING

from spanbook.features.shared.operation import Query
from spanbook.features.shared.parameters import Reference
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.integrity import check
    from spanbook.storage.snapshot import Snapshot


class Check(Query["check.CheckResult"], frozen=True):
    """The integrity of one run or, by default, of the whole store."""

    command, rows = "check", "problems"
    needs = "viewer"
    run: Reference | None = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "check.CheckResult":
        from spanbook.features.integrity.check import check_run, check_store

        return check_store(snapshot) if self.run is None else check_run(snapshot, self.run)
