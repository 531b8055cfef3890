"""What a diagnosis hands over: what changed, and what to do next."""

from collections.abc import Iterator

from spanbook.features.releases.causes import Causes
from spanbook.features.releases.cohorts import Cohort
from spanbook.features.releases.results import Candidate, Comparison, Conclusion
from spanbook.features.releases.summary import share_in_words
from spanbook.features.releases.units import DRIVERS
from spanbook.model.wording import listed

_FIXES = {
    "model": "Go back to the baseline's model or route, or ask its provider about the slowdown.",
    "prompt": "Diff the system text and tool definitions of the two releases, and undo or trim the change.",
    "context": "Find what now goes into the prompts (history, documents, tool results), and bound it.",
    "tool_latency": "Look at the service behind the slower tool, and at what the agent now asks of it.",
    "retry_policy": "Retry only the call that failed, with the old limit and back-off. Check its error rate too.",
    "cache": "Keep the start of the prompt the same from call to call; see `spanbook runs --finding cache_break`.",
    "provider_errors": "Raise the quota, or route around that host; `spanbook incidents` says since when.",
    "tool_errors": "Look at the service behind the failing tool; `spanbook incidents` says since when.",
    "tool_results": "Look at what the tool now returns, and at the service behind it.",
    "user_traffic": "Ask that user what changed, or limit them; an alert can watch a budget by user.",
    "queue": "Add capacity, or find what now holds the runs in the queue.",
    "traffic_mix": "Nothing in the release needs mending. Set objectives per slice, and plan for the new mix.",
}


def candidates_of(factors: list[str], causes: dict[Cohort, Causes], comparison: Comparison) -> list[Candidate]:
    """List the candidate factors, those that changed first."""
    candidates = [
        Candidate(factor, [text for cohort, each in causes.items() for text in _changes(factor, cohort, each)])
        for factor in (*factors, None)
    ]
    for candidate in candidates:
        if candidate.factor == "traffic_mix" and comparison.mix.changes:
            gains = [(each, each.new - each.base) for each in comparison.mix.shares[:3]]
            candidate.changes = [share_in_words(each) for each, gain in gains if gain > gains[0][1] / 2]
    return sorted((each for each in candidates if each.factor or each.changes), key=lambda each: not each.changes)


def _changes(factor: str | None, cohort: Cohort, causes: Causes) -> Iterator[str]:
    place = f"in {cohort.label}, " if cohort.label else ""
    if label := causes.relabelled.get(factor or ""):
        yield f"{place}{label.before} gave way to {label.after}"
    yield from (place + each.words for each in causes.failing[:3] if each.factor == factor)
    drivers = [name for name in causes.owners.get(factor, ()) if factor or cohort.matters(name, "latency", "cost")]
    shifts = [(DRIVERS[name].title, DRIVERS[name], cohort.shifts[name]) for name in drivers]
    if factor == "tool_latency":
        tools = list(causes.slower_tools.items())[:3]
        shifts = [(f"the time of {name}", DRIVERS["tool_speed"], shift) for name, shift in tools] or shifts
    for title, figure, shift in shifts:
        before, after = (figure.words(figure.stated(value)) for value in (shift.true_base, shift.true_new))
        rise = f"{shift.true_growth:.0%}" if shift.true_base else "from nothing"
        change = f"rose {rise}" if figure.unit == "ratio" else f"went from {before} to {after}"
        yield f"{place}{title} {change}"


def actions_for(
    conclusion: Conclusion, cause: str | None, comparison: Comparison, *, executed: bool, whole: bool
) -> list[str]:
    if conclusion == "no_regression":
        return []
    if not (comparison.regression or cause):
        return ["Record more whole runs of the same slices or scenarios on both sides; `spanbook check` names faults."]
    place = f" of {listed(comparison.affected_slices)}" if comparison.affected_slices else ""
    actions = []
    if cause == "traffic_mix" and not (grown := comparison.mix.shares[0]).base:
        actions.append(f"{grown.slice} is new, so no baseline says whether it is healthy. Set objectives for it.")
    elif cause:
        actions.append(_FIXES.get(cause) or f"Undo the change to {cause}, or look at what it makes the model do.")
    elif not whole:
        actions.append(f"Fix the telemetry{place}: `spanbook check` and `spanbook digest` name what is missing.")
    elif executed:
        actions.append(
            "Have the code ask `spanbook.pinned` about each changed factor, or undo the changes one at a time."
        )
    if not executed and cause not in ("traffic_mix", "provider_errors", "tool_results", "user_traffic"):
        purpose = "confirm it" if cause else "test each factor"
        actions.append(f"To {purpose}, add --rerun with a command that runs the scenarios{place}.")
    if any(each.status == "worse" for each in comparison.others):
        actions.append("Diagnose each other service or environment that is worse, with --service and --environment.")
    return actions
