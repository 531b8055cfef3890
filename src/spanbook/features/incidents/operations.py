"""The operation that scans for incidents."""

from typing import TYPE_CHECKING

from spanbook.features.shared.parameters import FilteredByWork
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.incidents import results
    from spanbook.storage.snapshot import Snapshot


class Incidents(FilteredByWork["results.Incidents"], frozen=True):
    """Find when errors, latency, cost or traffic changed, who or what accounts for it, and whether it has ended."""

    command, rows = "incidents", "incidents"
    needs = "viewer"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.Incidents":
        from spanbook.features.incidents.finding import find_incidents

        return find_incidents(snapshot, self.run_filter(snapshot, settings), settings)
