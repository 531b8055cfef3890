"""The regression tasks that a diagnosis writes, to guard against a return."""

import math
from statistics import NormalDist

import numpy as np

from spanbook.features.releases.causes import Causes
from spanbook.features.releases.cohorts import Cohort
from spanbook.features.releases.compare import Study
from spanbook.features.releases.measures import MEASURES
from spanbook.features.releases.sample import Floats
from spanbook.features.releases.score_diagnosis import ScoreSymptom
from spanbook.features.releases.sides import filter_values
from spanbook.features.releases.tasks import MIN_RUNS, Task, number_namesakes, task_id
from spanbook.features.shared.labels import NO_VALUE
from spanbook.features.shared.metrics import RunGroup
from spanbook.model import attrs
from spanbook.model.records import MILLISECOND

# The measures that guard each symptom and mechanism. A latency has one of its percentiles instead.
_GUARDS = {
    "success": "success_rate",
    "abnormal_stops": "abnormal_stop_rate",
    "cost": "cost_per_run_usd",
    "steps": "model_calls_per_run",
    "retry_amplification": "retry_amplification",
    "model_calls": "model_calls_per_run",
    "input": "input_tokens_per_call",
    "output": "output_tokens_per_call",
    "cache_miss": "cache_hit_rate",
    "model_speed": "model_ms_per_run",
    "tool_speed": "tool_ms_per_run",
    "queue": "waiting_ms_per_run",
    "back_off": "waiting_ms_per_run",
    "retry_rate": "retry_amplification",
    "redone": "calls_between_attempts",
}
# A limit any nearer to the baseline would fail by chance.
_LEAST_MARGIN = 0.04
# The next release is checked wherever it runs first, and may fix the fault by changing its model.
_NOT_KEPT = ("slice", "release", attrs.RELEASE, "environment", attrs.ENVIRONMENT, "model", attrs.REQUEST_MODEL)
_LATENCIES = ("latency", "active_latency")
# The normal score of a limit that a healthy release exceeds at worst once in twenty times.
_STEADY = 1.64
# Among fewer runs, two or three that had to retry make the p95.
_RUNS_FOR_A_TAIL = 100


def write_tasks(
    study: Study,
    causes: dict[Cohort, Causes],
    cause: str | None,
    report: str,
    sources: list[str],
    scores: list[ScoreSymptom],
) -> list[Task]:
    placed = [(each.task(), each.place) for each in scores if not (each.place and each.place.is_unlabelled)]
    scope = {name: value for name, value in filter_values(study.where) if name not in _NOT_KEPT}
    if len({each.service for each in study.selection.found}) > 1:
        scope["service"] = study.sides.deployment.service or NO_VALUE
    for cohort, found in causes.items():
        base, new = (groups.get(cohort.label) for groups in study.groups)
        place = cohort.place
        if base is None or new is None or (place and place.is_unlabelled):
            continue
        symptoms = [each.metric for each in study.survey.symptoms if each.cohort is cohort]
        mechanism = found.owners.get(cause, []) if cause else []
        guards = (
            _steady_percentile(name, cohort, base, new) if name in _LATENCIES else _GUARDS.get(name)
            for name in (*symptoms, *mechanism)
        )
        for metric in dict.fromkeys(filter(None, guards)):
            if (limit := _halfway(metric, base, new)) is None:
                continue
            measure = MEASURES[metric]
            task = Task(metric, id=task_id(cohort.label, metric))
            task.min, task.max = (limit, None) if measure.is_floor else (None, limit)
            task.min_runs = min(MIN_RUNS, measure.of(base)[1], measure.of(new)[1])
            placed.append((task, place))
    for task, place in placed:
        task.report, task.source_runs = report, sources
        task.slice, task.where = study.where.slice, dict(scope)
        task.source_environment = study.sides.deployment.environment or None
        if place and place.field == "slice":
            task.slice = place.value
        elif place:
            task.where[place.field] = place.value
    return number_namesakes(task for task, _ in placed)


def _halfway(metric: str, base: RunGroup, new: RunGroup) -> float | None:
    """Return the limit that best tells the two releases apart, or None if they are too close."""
    measure = MEASURES[metric]
    before, after = measure.of(base)[0], measure.of(new)[0]
    if before is None or after is None:
        return None
    is_worse = after < before if measure.is_floor else (after - before) / 2 > _LEAST_MARGIN * before
    if not is_worse:
        return None
    return float(f"{(before + after) / 2:.4g}") if before or metric != "calls_between_attempts" else 0.0


def _steady_percentile(latency: str, cohort: Cohort, base: RunGroup, new: RunGroup) -> str | None:
    """Choose the p95 or else the median, if its limit would not fail a healthy release by chance."""
    if cohort.paired:
        # The same scenarios will be run again, so their differences from each other are no matter of chance.
        return f"{latency}_p95_ms"
    times = cohort.values[latency][~cohort.runs.is_new] / MILLISECOND
    times = times[times > 0]
    for percent in (95, 50) if len(times) >= _RUNS_FOR_A_TAIL else (50,):
        metric = f"{latency}_p{percent}_ms"
        if (limit := _halfway(metric, base, new)) is not None and _headroom(times, limit, percent) >= _STEADY:
            return metric
    return None


def _headroom(times: Floats, limit: float, percent: int) -> float:
    """Say, as a normal score, how surely as many more such runs would keep this percentile within the limit."""
    if len(times) < 2:
        return 0
    logs = np.log(times)
    # A log-normal curve estimates the tail that these runs have not shown.
    fitted = 1 - NormalDist(logs.mean(), max(logs.std(ddof=1), 1e-9)).cdf(math.log(limit))
    over = max(fitted, float(np.mean(times > limit)))
    # Twice the variance, since these runs are as much a matter of chance as the next.
    error = math.sqrt(2 * over * (1 - over) / len(times))
    return (1 - percent / 100 - over) / max(error, 1e-9)
