"""The operation that lists waste."""

from typing import TYPE_CHECKING

from spanbook.features.shared.parameters import FilteredByAnything, Limit
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.waste import report
    from spanbook.storage.snapshot import Snapshot


class Waste(FilteredByAnything["report.WasteReport"], frozen=True):
    """What money was wasted on, the dearest first: large results, repeated reads, failures, loops and cache misses."""

    command, rows = "waste", "items"
    needs = "viewer"
    limit: Limit = 10

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "report.WasteReport":
        from spanbook.features.waste.report import report_waste

        return report_waste(snapshot, self.run_filter(snapshot, settings), self.limit, settings)
