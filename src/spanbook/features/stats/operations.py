"""The operation that measures many runs."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.parameters import FilteredByAnything, GroupBy, GroupSort, field_names, parse_milliseconds
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.stats import stats
    from spanbook.storage.snapshot import Snapshot


class Stats(FilteredByAnything["stats.Stats"], frozen=True):
    """Measure success, latency, cost and retries across runs, as one group or by some fields."""

    command, rows = "stats", "groups"
    needs = "viewer"
    by: GroupBy = ""
    objective: (
        Annotated[str, Meta(title="TIME", description="count the runs that took at most, say, 800ms or 5s")] | None
    ) = None
    sort: GroupSort | None = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "stats.Stats":
        from spanbook.features.evaluators.summary import agreements
        from spanbook.features.stats.stats import stats

        objective_ms = None if self.objective is None else parse_milliseconds(self.objective)
        where = self.run_filter(snapshot, settings)
        result = stats(snapshot, field_names(self.by), where, self.zone(), objective_ms, self.sort)
        if any(group.scores for group in result.groups):
            result.evaluators = agreements(snapshot, where.metrics_sql())
        return result
