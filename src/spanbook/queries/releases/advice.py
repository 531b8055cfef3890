"""What a diagnosis hands over: what changed, what to do next, and the tasks that guard against a return."""

import re
from collections.abc import Iterator

from spanbook.model.wording import listed
from spanbook.queries.releases.causes import Causes
from spanbook.queries.releases.cohorts import Cohort
from spanbook.queries.releases.compare import Study
from spanbook.queries.releases.measures import MEASURES
from spanbook.queries.releases.results import Candidate, Comparison, Conclusion
from spanbook.queries.releases.tasks import MIN_RUNS, Task, number_namesakes
from spanbook.queries.releases.units import DRIVERS

_MENDS = {
    "model": "Go back to the baseline's model or route, or ask its provider about the slowdown.",
    "prompt": "Diff the system text and tool definitions of the two releases, and undo or trim the change.",
    "context": "Find what now goes into the prompts (history, documents, tool results), and bound it.",
    "tool_latency": "Look at the service behind the slower tool, and at what the agent now asks of it.",
    "retry_policy": "Retry only the call that failed, with the old limit and back-off. Check its error rate too.",
    "cache": "Keep the start of the prompt the same from call to call; see `spanbook runs --finding cache_break`.",
    "queue": "Add capacity, or find what now holds the runs in the queue.",
    "traffic_mix": "Nothing in the release needs mending. Set objectives per slice, and plan for the new mix.",
}
# The measures that guard each symptom, and each mechanism.
_GUARDS = {
    "success": "success_rate",
    "abnormal_stops": "abnormal_stop_rate",
    "latency": "latency_p95_ms",
    "active_latency": "active_latency_p95_ms",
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


def candidates_of(factors: list[str], causes: dict[Cohort, Causes], comparison: Comparison) -> list[Candidate]:
    """Those that changed come first."""
    candidates = [
        Candidate(factor, [text for cohort, each in causes.items() for text in _changes(factor, cohort, each)])
        for factor in (*factors, None)
    ]
    for candidate in candidates:
        if candidate.factor == "traffic_mix" and comparison.mix.changes:
            grown = [share for share in comparison.mix.shares if share.new > share.base][:3]
            candidate.changes = [
                f"{each.slice} went from {each.base:.0%} to {each.new:.0%} of the runs" for each in grown
            ]
    return sorted((each for each in candidates if each.factor or each.changes), key=lambda each: not each.changes)


def _changes(factor: str | None, cohort: Cohort, causes: Causes) -> Iterator[str]:
    place = f"in {cohort.label}, " if cohort.label else ""
    if label := causes.relabelled.get(factor or ""):
        yield f"{place}{label.before} gave way to {label.after}"
    drivers = [name for name in causes.owners.get(factor, ()) if factor or cohort.matters(name, "latency", "cost")]
    shifts = [(DRIVERS[name].title, DRIVERS[name], cohort.shifts[name]) for name in drivers]
    if factor == "tool_latency":
        tools = list(causes.slower_tools.items())[:3]
        shifts = [(f"the time of {name}", DRIVERS["tool_speed"], shift) for name, shift in tools] or shifts
    for title, figure, shift in shifts:
        before, after = (figure.words(figure.stated(value)) for value in (shift.base, shift.new))
        change = f"rose {shift.growth:.0%}" if figure.unit == "ratio" else f"went from {before} to {after}"
        yield f"{place}{title} {change}"


def actions_for(
    conclusion: Conclusion, cause: str | None, comparison: Comparison, *, executed: bool, whole: bool
) -> list[str]:
    if conclusion == "no_regression":
        return []
    if not comparison.regression:
        return ["Record more whole runs of the same slices or scenarios on both sides; `spanbook check` names faults."]
    place = f" of {listed(comparison.affected_slices)}" if comparison.affected_slices else ""
    actions = []
    if cause:
        actions.append(_MENDS.get(cause) or f"Undo the change to {cause}, or look at what it makes the model do.")
    elif not whole:
        actions.append(f"Mend the telemetry{place}: `spanbook check` and `spanbook digest` name what is missing.")
    elif executed:
        actions.append(
            "Have the code ask `spanbook.pinned` about each changed factor, or undo the changes one at a time."
        )
    if not executed and cause != "traffic_mix":
        purpose = "confirm it" if cause else "test each factor"
        actions.append(f"To {purpose}, add --rerun with a command that runs the scenarios{place}.")
    return actions


def write_tasks(
    study: Study, causes: dict[Cohort, Causes], cause: str | None, report: str, sources: list[str]
) -> list[Task]:
    """Each limit lies halfway between the two releases, so that it best tells them apart."""
    tasks = []
    for cohort, found in causes.items():
        base, new = (groups.get(cohort.label) for groups in study.groups)
        place = cohort.place
        if base is None or new is None or (place and place.is_unlabelled):
            continue
        symptoms = [each.metric for each in study.survey.symptoms if each.cohort is cohort]
        mechanism = found.owners.get(cause, []) if cause else []
        for metric in dict.fromkeys(_GUARDS[name] for name in (*symptoms, *mechanism) if name in _GUARDS):
            (before, count), (after, new_count) = MEASURES[metric].of(base), MEASURES[metric].of(new)
            if before is None or after is None:
                continue
            floor = MEASURES[metric].is_floor
            if (before - after if floor else after - before) / 2 <= _LEAST_MARGIN * before * (not floor):
                continue
            limit = float(f"{(before + after) / 2:.4g}") if before or metric != "calls_between_attempts" else 0.0
            name = re.sub(r"[\W_]+", "-", f"{cohort.label or 'all'} {metric}").strip("-")
            task = Task(metric, id=name, report=report, source_runs=sources)
            task.min, task.max = (limit, None) if floor else (None, limit)
            task.min_runs = min(MIN_RUNS, count, new_count)
            if place and place.field == "slice":
                task.slice = place.value
            elif place:
                task.where = {place.field: place.value}
            tasks.append(task)
    return number_namesakes(tasks)
