"""What an experiment found, and the list of experiments."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from spanbook.features.shared.figures import Cost, Percentiles, Tokens, known_moment
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.groupings import Grouping
from spanbook.features.shared.labels import is_missing
from spanbook.features.shared.metrics import RunGroup, Success
from spanbook.features.shared.scores import ScoreSummary
from spanbook.features.stats.stats import add_scores, basic_groups
from spanbook.model import attrs
from spanbook.storage.snapshot import Snapshot

_DATASET = f"""json_extract_string(attributes, '$."{attrs.DATASET}"')"""


class ExperimentFigures(Struct, kw_only=True):
    """A data set under one release, measured from the attempts that are stored."""

    dataset: str
    version: int
    release: str
    started: datetime | None
    cases: int
    attempts: int
    success: Success
    scores: dict[str, ScoreSummary]
    tokens: Tokens
    cost: Cost
    latency_ms: Percentiles
    # The release of the data set's experiment before this one.
    previous: str | None


class ExperimentList(Struct):
    # The latest first.
    experiments: list[ExperimentFigures]


def attempts_filter(dataset: str | None, release: str | None = None) -> RunFilter:
    return RunFilter(environment=attrs.EXPERIMENT_ENVIRONMENT, service=dataset, release=release)


def list_experiments(snapshot: Snapshot, dataset: str | None, release: str | None, limit: int) -> ExperimentList:
    condition, parameters = attempts_filter(dataset).sql()
    rows = snapshot.rows(
        f"""SELECT service, release, max({_DATASET}), min(start_ns) AS first_ns, count(DISTINCT scenario) FROM runs
        WHERE {condition} AND {_DATASET} IS NOT NULL AND NOT ({is_missing("release")})
        GROUP BY service, release ORDER BY first_ns, service, release""",
        parameters,
    )
    latest: dict[str, str] = {}
    found = []
    for name, tried, versioned, first_ns, cases in rows:
        if release in (None, tried):
            version = int(versioned.rpartition("@")[2])
            known = {"version": version, "started": known_moment(first_ns), "cases": cases}
            found.append({"dataset": name, "release": tried, "previous": latest.get(name), **known})
        latest[name] = tried
    grouping = Grouping(snapshot, ["service", "release"], attempts_filter(dataset, release), None)
    groups = basic_groups(grouping, ["latency"]) if found else {}
    add_scores(grouping, groups)
    return ExperimentList([measured(groups[each["dataset"], each["release"]], **each) for each in found[::-1][:limit]])


def measured(group: RunGroup, **known: Any) -> ExperimentFigures:
    figures = {name: getattr(group, name) for name in ("success", "scores", "tokens", "cost", "latency_ms")}
    return ExperimentFigures(**known, **figures, attempts=group.runs)
