"""Measurements that tell two causes of one symptom apart."""

from collections import defaultdict

import numpy as np

from spanbook.queries.releases.cohorts import MATERIAL, Cohort
from spanbook.queries.releases.drivers import per
from spanbook.queries.releases.sample import Floats, codes_of
from spanbook.queries.releases.shifts import Shift, measure, own_side_means, slope
from spanbook.store.snapshot import Snapshot, one_of

# Once a slice is known to be worse, less is asked of each suspect: about 1 in 300 by chance.
SUSPECT_LEVEL = 2.75
# Still less of what only bears a suspect out: about 1 in 100.
SIDE_LEVEL = 2.33
_RUNS_FOR_TOOLS = 2000
# Inputs vary this much more only if the part of them that varies has grown.
_WIDER = 0.3


def first_prompt(cohort: Cohort) -> Shift | None:
    return measure(cohort.runs.numbers["first_prompt"], cohort.design)


def _prompt_sizes(cohort: Cohort) -> Floats:
    first = cohort.runs.numbers["first_prompt"]
    return np.where(np.isnan(first), cohort.values["input"], first)


def smallest_prompts_rise(cohort: Cohort) -> float:
    sizes, is_new = _prompt_sizes(cohort), cohort.runs.is_new
    return float(np.nanquantile(sizes[is_new], 0.1) - np.nanquantile(sizes[~is_new], 0.1))


def prompts_spread_out(cohort: Cohort, rise: float) -> bool:
    """A new prompt adds to all inputs alike, or a new template scales them alike. One of each is two changes."""
    sizes = _prompt_sizes(cohort)
    usual = own_side_means(sizes, cohort.design)
    spread, relative = (
        measure(each, cohort.design, rate=True) for each in (np.abs(sizes - usual), np.abs(per(sizes, usual) - 1))
    )
    if spread is None or relative is None:
        return False
    wider = spread.z >= SUSPECT_LEVEL and spread.growth >= _WIDER and spread.rise > MATERIAL / 2 * rise
    return wider and relative.z <= -SIDE_LEVEL


def tokens_per_call(cohort: Cohort, driver: str) -> Floats:
    return cohort.values["input"] * cohort.values[driver] if driver == "cache_miss" else cohort.values[driver]


def time_per_token(cohort: Cohort, driver: str) -> tuple[float, float] | None:
    cells = codes_of(cohort.runs.labels["slice"]) * 2 + cohort.runs.is_new
    return slope(cohort.values["model_speed"], tokens_per_call(cohort, driver), cohort.values["output"], cells)


def slower_tools(snapshot: Snapshot, cohort: Cohort, *, strictly: bool = False) -> dict[str, Shift]:
    """Tool time also rises when parallel calls come to run in turn, so some tool must itself be slower.

    `strictly` is for when nothing else points to the tools: it asks for more, and of calls with one attempt alone.
    """
    ids, is_new = cohort.runs.labels["run"], cohort.runs.is_new
    rows = {ids[row]: row for side in (~is_new, is_new) for row in np.flatnonzero(side)[:_RUNS_FOR_TOOLS]}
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
            times = np.full(len(ids), np.nan)
            times[table[:, 0].astype(int)] = table[:, column]
            shift = measure(times, cohort.design)
            if shift and shift.growth >= 2 * MATERIAL and shift.z >= _level(shift, strictly=strictly):
                slower[name] = shift
    return dict(sorted(slower.items(), key=lambda entry: -entry[1].rise * entry[1].new_n))


def _level(shift: Shift, *, strictly: bool) -> float:
    return SUSPECT_LEVEL + 0.5 if strictly else min(SIDE_LEVEL, 0.9 * shift.new_n**0.5)
