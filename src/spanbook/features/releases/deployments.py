"""Services and environments, whose runs are never pooled."""

import re
from datetime import datetime

from msgspec import Struct, structs

from spanbook.features.shared.figures import known_moment
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.labels import NO_VALUE, labelled
from spanbook.model.attrs import EXPERIMENT_ENVIRONMENT
from spanbook.storage.snapshot import Snapshot

# Each takes its own queries. Any more are named as left out.
MOST_DEPLOYMENTS = 24
_PRODUCTION = re.compile(r"(?<![a-z])(?<!pre[-_ ])(?<!non[-_ ])(prod|production|prd|live)(?![a-z])", re.IGNORECASE)


class Deployment(Struct, frozen=True, order=True):
    """One service in one environment. What the runs do not name is empty."""

    service: str
    environment: str

    @property
    def is_production(self) -> bool:
        return bool(_PRODUCTION.search(self.environment))

    @property
    def title(self) -> str:
        return (self.service or "the unnamed service") + (f" in {self.environment}" if self.environment else "")

    def narrowed(self, where: RunFilter, among: "set[Deployment]") -> RunFilter:
        """Add to the filter what tells this deployment from the others."""
        differing = [name for name in self.__struct_fields__ if len({getattr(each, name) for each in among}) > 1]
        return structs.replace(where, **{name: getattr(self, name) or NO_VALUE for name in differing})


class Extent(Struct):
    """A release or a time window, and what it holds."""

    label: str
    runs: int
    first_run_started: datetime | None
    last_run_started: datetime | None
    service: str | None = None


def deployments_of(snapshot: Snapshot, where: RunFilter, label: str = "") -> dict[Deployment, Extent]:
    """Count the runs of each deployment. Production comes first, and then the busiest."""
    condition, parameters = where.metrics_sql()
    rows = snapshot.rows(
        f"""SELECT coalesce({labelled("service")}, '') AS of_service,
        coalesce({labelled("environment")}, '') AS of_environment,
        count(*), min(start_ns), max(start_ns) FROM runs WHERE {condition}
        GROUP BY of_service, of_environment""",
        parameters,
    )
    found = {
        Deployment(service, environment): Extent(label, runs, known_moment(first), known_moment(last), service or None)
        for service, environment, runs, first, last in rows
    }
    return {each: found[each] for each in sorted(found, key=lambda one: (not one.is_production, -found[one].runs, one))}


def has_only_experiments(snapshot: Snapshot, where: RunFilter) -> bool:
    """Whether the filter names a release whose measured runs are all attempts of experiments, or live replays."""
    if where.release is None:
        return False
    return {each.environment for each in deployments_of(snapshot, where)} == {EXPERIMENT_ENVIRONMENT}
