"""Measurements that tell two causes of one symptom apart."""

from collections import defaultdict

import numpy as np

from spanbook.features.releases.cohorts import MATERIAL, Cohort
from spanbook.features.releases.sample import Floats, codes_of
from spanbook.features.releases.shifts import Shift, measure, own_side_means, per, slope
from spanbook.storage.snapshot import Snapshot, one_of

# Once a slice is known to be worse, less is asked of each suspect: about 1 in 300 by chance.
SUSPECT_LEVEL = 2.75
# Still less of what only bears a suspect out: about 1 in 100.
SIDE_LEVEL = 2.33
_RUNS_FOR_CALLS = 2000
# Inputs vary this much more only if the part of them that varies has grown.
_WIDER = 0.3
# Sizes speak for a side only if this share of its runs have them.
_MOST = 0.8


def first_prompt(cohort: Cohort) -> Shift | None:
    return measure(cohort.runs.numbers["first_prompt"], cohort.design)


def prompt_sizes(cohort: Cohort, tokens: float) -> tuple[Shift, Shift] | None:
    """Measure the bytes of the system text and of the rest, unless they are unknown or cannot hold these tokens."""
    system, context = (measure(cohort.runs.numbers[name], cohort.design) for name in ("system_bytes", "context_bytes"))
    calls = cohort.shifts["input"]
    if system is None or context is None or min(context.base_n / calls.base_n, context.new_n / calls.new_n) < _MOST:
        return None
    return (system, context) if system.rise + context.rise >= tokens else None


def turns_add_more(cohort: Cohort, allowed_factor: float) -> float:
    """Estimate the input of a call that comes from each turn adding more history, beside the model's answer."""
    given, values = cohort.runs.numbers, cohort.values
    earlier_turns = np.where(given["redone_calls"] == 0, (values["model_calls"] - 1) / 2, np.nan)
    added = per(values["input"] - given["first_prompt"], earlier_turns) - values["output"]
    shift = measure(added / np.where(cohort.runs.is_new, allowed_factor, 1), cohort.design)
    if shift is None or shift.z < SUSPECT_LEVEL:
        return 0
    return (shift.new * allowed_factor - shift.base) * (cohort.shifts["model_calls"].new - 1) / 2


def _opening_tokens(cohort: Cohort) -> Floats:
    first = cohort.runs.numbers["first_prompt"]
    return np.where(np.isnan(first), cohort.values["input"], first)


def smallest_prompts_rise(cohort: Cohort) -> float:
    sizes, is_new = _opening_tokens(cohort), cohort.runs.is_new
    return float(np.nanquantile(sizes[is_new], 0.1) - np.nanquantile(sizes[~is_new], 0.1))


def prompts_spread_out(cohort: Cohort, rise: float) -> bool:
    """Whether inputs grew unevenly, which means more context. A new prompt or template changes all alike."""
    sizes = _opening_tokens(cohort)
    usual = own_side_means(sizes, cohort.design)
    spread, relative = (
        measure(each, cohort.design, rate=True) for each in (np.abs(sizes - usual), np.abs(per(sizes, usual) - 1))
    )
    if spread is None or relative is None:
        return False
    wider = spread.z >= SUSPECT_LEVEL and spread.growth >= _WIDER and spread.rise > MATERIAL / 2 * rise
    return wider and abs(relative.z) >= SIDE_LEVEL


def tokens_per_call(cohort: Cohort, driver: str) -> Floats:
    return cohort.values["input"] * cohort.values[driver] if driver == "cache_miss" else cohort.values[driver]


def time_per_token(cohort: Cohort, driver: str) -> tuple[float, float] | None:
    cells = codes_of(cohort.runs.labels["slice"]) * 2 + cohort.runs.is_new
    beside = tokens_per_call(cohort, "cache_miss" if driver == "output" else "output")
    return slope(cohort.values["model_speed"], tokens_per_call(cohort, driver), beside, cells)


def runs_for_calls(cohort: Cohort) -> dict[str, int]:
    """Choose the runs whose calls are looked at. Returns each one's row by its id."""
    ids, sides = cohort.runs.labels["run"], cohort.design.sides
    return {ids[row]: row for side in sides for row in np.flatnonzero(side)[:_RUNS_FOR_CALLS].tolist()}


def slower_tools(snapshot: Snapshot, cohort: Cohort, *, strictly: bool = False) -> dict[str, Shift]:
    """Find the tools that are themselves slower. Tool time also rises when parallel calls come to run in turn.

    `strictly` is for when nothing else points to the tools: it asks for more, and of calls with one attempt alone.
    """
    rows = runs_for_calls(cohort)
    sql = f"""SELECT name, run, avg(duration_ns) FILTER (attempts = 1), avg(duration_ns / attempts) FROM calls
        WHERE kind <> 'llm' AND NOT redone AND {one_of("run", rows)} GROUP BY name, run"""
    by_tool = defaultdict(list)
    for name, run, *means in snapshot.rows(sql):
        by_tool[name].append((rows[run], *means))
    slower = {}
    for name in sorted(by_tool, key=lambda name: (-len(by_tool[name]), name))[:100]:
        table = np.array(by_tool[name], dtype=float)
        # Calls of one attempt come last, and so are the ones reported: the others' time includes their back-off.
        for column in (1,) if strictly else (2, 1):
            times = np.full(len(cohort.runs), np.nan)
            times[table[:, 0].astype(int)] = table[:, column]
            shift = measure(times, cohort.design)
            if shift and shift.growth >= 2 * MATERIAL and shift.z >= _level(shift, strictly=strictly):
                slower[name] = shift
    return dict(sorted(slower.items(), key=lambda entry: -entry[1].rise * entry[1].new_n))


def _level(shift: Shift, *, strictly: bool) -> float:
    return SUSPECT_LEVEL + 0.5 if strictly else min(SIDE_LEVEL, 0.9 * shift.new_n**0.5)
