"""The metrics over time and by release and slice, the commonest findings, and the gaps in the telemetry."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any

from msgspec import Struct, structs

from spanbook.analysis.fields import HAS_TESTS, TELEMETRY_GAPS
from spanbook.analysis.rows import Spend
from spanbook.features.overview.score_figures import add_scores
from spanbook.features.releases.history import Release, latest_releases
from spanbook.features.shared import metrics
from spanbook.features.shared.figures import Cost, Percentiles, Tokens, moment, percentiles_from
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.labels import NO_VALUE, is_missing, labelled
from spanbook.features.shared.metrics import Rate, RunGroup, Success
from spanbook.features.shared.percentiles import percentiles_by_key
from spanbook.features.shared.periods import DAYS_IN, START, Calendar, calendar_ends
from spanbook.features.shared.scores import ScoreSummary
from spanbook.features.stats.stats import stats
from spanbook.model.records import MINUTE, SECOND, STOP_REASONS
from spanbook.storage.snapshot import Snapshot, one_of

# The shortest period that gives no more points than this is chosen.
_MOST_POINTS = 60
_MINUTES = {"minute": 1, "5 minutes": 5, "15 minutes": 15, "hour": 60, "6 hours": 360}
_MOST_RELEASES = 8
_MOST_SLICES = 50
# Those of RUN_FIGURES that the headlines are made from. An engine skips the work for the others.
_HEADLINE_FIGURES = (
    *("runs", "passed", "judged", "priced_runs", "metered_runs", "metered_calls", "billable_calls"),
    *("llm_calls", "llm_errors"),
    *("abnormal", "failed", "flagged", "guarded", "triggered", *Spend.__struct_fields__),
)
_OVER_TIME = (*_HEADLINE_FIGURES, *(f"stop_{reason}" for reason in STOP_REASONS))
_ABNORMAL = "list_contains(codes, 'abnormal_stop')"
_HEALTH = metrics.counts_sql(
    abnormal=_ABNORMAL, failed=f"{_ABNORMAL} OR verdict = 'fail'", flagged=HAS_TESTS["finding"]
)
# The shares are taken as if each slice had this many more good runs, so that 1 of 1 does not come before 15 of 20.
_PRIOR_RUNS = 2
_UNHEALTHY_FIRST = f"failed / (runs + {_PRIOR_RUNS}) DESC, flagged / (runs + {_PRIOR_RUNS}) DESC, runs DESC, key"


class Headlines(Struct):
    """Part of a RunGroup, which takes far less reading than the whole."""

    by: dict[str, str | None]
    runs: int
    llm_calls: int
    llm_errors: int
    success: Success
    latency_ms: Percentiles
    tokens: Tokens
    cost: Cost
    cost_per_success_usd: float | None
    cost_per_run_usd: float | None
    tokens_per_run: float | None
    guard_triggers: Rate
    # Runs with the finding `abnormal_stop`, which needs no verdict, and runs with any finding.
    abnormal_stops: int
    runs_with_findings: int
    scores: dict[str, ScoreSummary]


class Point(Struct):
    # A period, cut to the filter's times, so that its ends select just its runs.
    since: datetime
    until: datetime
    metrics: Headlines
    stop_reasons: dict[str, int]
    abnormal_stops: int


class MeasuredRelease(Release):
    metrics: Headlines


class Overview(Struct):
    total: RunGroup
    period: str | None = None
    # Only the periods that have runs.
    points: list[Point] = []
    # The latest few, newest first.
    releases: list[MeasuredRelease] = []
    # By the share that failed or stopped abnormally, then the share with findings, then slowest first.
    # The runs without a slice are one of them. They are by name where no run has a slice.
    slices: list[Headlines] = []
    # The runs with each finding, commonest first, and those with each gap.
    findings: dict[str, Rate] = {}
    telemetry: dict[str, Rate] = {}
    # Runs that the filter keeps, but that are left out because an ablation made them.
    ablation_runs: int = 0
    # And those that are left out because an experiment or a live replay made them.
    experiment_runs: int = 0
    # How many there are, of which `releases` and `slices` may be a part.
    release_count: int = 0
    slice_count: int = 0
    runs_without_release: int = 0
    # Why no run matches, or that some are behind.
    notes: list[str] = []


def overview(snapshot: Snapshot, where: RunFilter, zone: tzinfo | None = None) -> Overview:
    whole = stats(snapshot, [], where, zone)
    [total] = whole.groups
    assert isinstance(total, RunGroup)
    if not total.runs:
        return Overview(total, notes=whole.notes)
    counts = _counts(snapshot, where)
    periods = _Periods(counts["first_ns"] or 0, counts["last_ns"] or 0, zone)
    points = [
        Point(*periods.ends(row["key"], where), _headlines({}, row), metrics.stop_reasons(row), row["abnormal"])
        for row in _grouped(snapshot, where, periods.sql(), "key", _OVER_TIME)
    ]
    latest = [each for each in latest_releases(snapshot, where) if each.name != NO_VALUE][:_MOST_RELEASES]
    names = f"CASE WHEN {one_of('release', (each.name for each in latest))} THEN release END"
    measured = {row["key"]: row for row in _grouped(snapshot, where, names, "key")} if latest else {}
    releases = [
        MeasuredRelease(**structs.asdict(each), metrics=_headlines({"release": each.name}, measured[each.name]))
        for each in latest
    ]
    field = "slice" if counts["sliced"] else "name"
    key = f"coalesce({labelled(field)}, '{NO_VALUE}')"
    rows = _grouped(snapshot, where, key, f"{_UNHEALTHY_FIRST} LIMIT {_MOST_SLICES}")
    slices = [
        _headlines({field: None if row["key"] == NO_VALUE else row["key"]}, row) for row in sorted(rows, key=_health)
    ]
    return Overview(
        total,
        periods.name,
        points,
        releases,
        slices,
        {code: metrics.rate(runs, total.runs) for code, runs in _findings(snapshot, where)},
        {gap: metrics.rate(counts[gap], total.runs) for gap in TELEMETRY_GAPS},
        counts["ablation_runs"],
        counts["experiment_runs"],
        counts["releases"],
        rows[0]["group_count"],
        counts["unreleased"],
        whole.notes,
    )


def _health(row: dict[str, Any]) -> tuple[float, ...]:
    """Return a key that sorts as _UNHEALTHY_FIRST does, and then by latency, which only the chosen rows have."""
    runs = row["runs"] + _PRIOR_RUNS
    return -row["failed"] / runs, -row["flagged"] / runs, -(percentiles_from(row.get("latency")).p95 or 0)


def _counts(snapshot: Snapshot, where: RunFilter) -> dict[str, Any]:
    condition, parameters = where.sql()
    tests = TELEMETRY_GAPS | {"sliced": f"NOT ({is_missing('slice')})", "unreleased": is_missing("release")}
    counts = metrics.counts_sql(**{name: f"is_measured AND {test}" for name, test in tests.items()})
    kept = f"SELECT *, ({where.measured_sql()}) AS is_measured FROM runs WHERE {condition}"
    [row] = snapshot.dicts(
        f"""SELECT {counts}, count(pin) AS ablation_runs,
            count(*) FILTER (pin IS NULL AND NOT is_measured) AS experiment_runs,
            min({START}) FILTER (is_measured) AS first_ns, max({START}) FILTER (is_measured) AS last_ns,
            count(DISTINCT {labelled("release")}) FILTER (is_measured) AS releases FROM ({kept}) AS chosen""",
        parameters,
    )
    return row


def _findings(snapshot: Snapshot, where: RunFilter) -> list[tuple[str, int]]:
    condition, parameters = where.metrics_sql()
    codes = f"SELECT unnest(codes) AS code FROM runs WHERE {condition}"
    sql = f"SELECT code, count(*) AS n FROM ({codes}) AS found GROUP BY code ORDER BY n DESC, code"
    return snapshot.rows(sql, parameters)


def _grouped(
    snapshot: Snapshot, where: RunFilter, key: str, order: str, figures: Sequence[str] = _HEADLINE_FIGURES
) -> list[dict[str, Any]]:
    condition, parameters = where.metrics_sql()
    source = f"(SELECT *, {key} AS key FROM runs WHERE {condition} AND {key} IS NOT NULL)"
    every = f"SELECT key, {_HEALTH}, {metrics.RUN_FIGURES} FROM {source} AS keyed GROUP BY key"
    wanted = ", ".join(("key", *figures))
    sql = f"SELECT {wanted}, count(*) OVER () AS group_count FROM ({every}) AS figures ORDER BY {order}"
    rows = snapshot.dicts(sql, parameters)
    if not rows:
        return []
    chosen = f"(SELECT * FROM {source} AS keyed WHERE {one_of('key', (row['key'] for row in rows))})"
    add_scores(snapshot, (chosen, parameters), rows)
    latency = {"latency": metrics.RUN_TIMES["latency"]}
    found = percentiles_by_key(snapshot, latency, chosen, ["key"], parameters, sum(row["runs"] for row in rows))
    return [row | found.get((row["key"],), {}) for row in rows]


def _headlines(by: dict[str, str | None], row: dict[str, Any]) -> Headlines:
    whole = metrics.run_group(by, defaultdict(int, row))
    whole.scores = row["scores"]
    shared = {name: getattr(whole, name) for name in Headlines.__struct_fields__ if name in whole.__struct_fields__}
    return Headlines(**shared, abnormal_stops=row["abnormal"], runs_with_findings=row["flagged"])


class _Periods:
    """The periods of the chart. Days and longer follow the calendar; shorter ones are equal, from midnight."""

    def __init__(self, first_ns: int, last_ns: int, zone: tzinfo | None) -> None:
        lengths = _MINUTES | {name: days * 24 * 60 for name, days in DAYS_IN.items()}
        fitting = (name for name, minutes in lengths.items() if last_ns - first_ns < minutes * MINUTE * _MOST_POINTS)
        self.name = next(fitting, "month")
        self._zone = zone
        self._calendar = Calendar(first_ns, last_ns, zone)
        self._length_ns = _MINUTES.get(self.name, 0) * MINUTE
        self._offset_ns = int((moment(first_ns).astimezone(zone).utcoffset() or timedelta()).total_seconds()) * SECOND

    def sql(self) -> str:
        if self._length_ns:
            return f"(({START} + {self._offset_ns}) // {self._length_ns})"
        return self._calendar.sql(self.name, "start_ns")

    def ends(self, key: int, where: RunFilter) -> tuple[datetime, datetime]:
        if self._length_ns:
            since, until = (moment(each * self._length_ns - self._offset_ns) for each in (key, key + 1))
        else:
            since, until = calendar_ends(self.name, self._calendar.label(self.name, key), self._zone)
        return (
            since if where.since_ns is None else max(since, moment(where.since_ns)),
            until if where.until_ns is None else min(until, moment(where.until_ns)),
        )
