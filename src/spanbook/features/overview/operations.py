"""The operation behind the first page."""

from typing import TYPE_CHECKING

from spanbook.features.shared.parameters import FilteredByAnything
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.overview import overview
    from spanbook.storage.snapshot import Snapshot


class Overview(FilteredByAnything["overview.Overview"], frozen=True):
    """Give the metrics over time, by release and by slice, the commonest findings, and the gaps in the telemetry."""

    command, rows = "overview", "points"
    needs = "viewer"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "overview.Overview":
        from spanbook.features.overview.overview import overview

        return overview(snapshot, self.run_filter(snapshot, settings), self.zone())
