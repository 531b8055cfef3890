"""The hosts and tools whose calls fail more often than in the baseline."""

from collections import Counter, defaultdict

import numpy as np
from msgspec import Struct

from spanbook.analysis.fields import FAILED_AT_FIRST
from spanbook.features.releases.clues import SUSPECT_LEVEL, runs_for_calls
from spanbook.features.releases.cohorts import MATERIAL_POINTS, Cohort
from spanbook.features.releases.shifts import Shift, measure
from spanbook.features.releases.units import SHARE
from spanbook.storage.snapshot import Snapshot, one_of

PROVIDER_ERRORS, TOOL_ERRORS = "provider_errors", "tool_errors"
# The metric that each of them shows in, unless retries mend the calls.
METRIC_OF = {PROVIDER_ERRORS: "model_errors", TOOL_ERRORS: "tool_errors"}
MOST_SUBJECTS = 100


class Failing(Struct):
    """A host or tool, and how the share of its calls moved that fail at their first attempt."""

    factor: str
    subject: str
    shift: Shift
    # The commonest class among the new runs.
    error: str | None

    @property
    def words(self) -> str:
        calls = f"calls {'to' if self.factor == PROVIDER_ERRORS else 'of'} {self.subject}"
        return f"failed {calls} {moved(self.shift)}" + (f", mostly with {self.error}" if self.error else "")


def failing_calls(snapshot: Snapshot, cohort: Cohort) -> list[Failing]:
    """Find the hosts and tools that fail more, the gravest first. Only first attempts count, which no retry hides."""
    rows, is_new = runs_for_calls(cohort), cohort.runs.is_new
    sql = f"""SELECT kind = 'llm', CASE WHEN kind = 'llm' THEN coalesce(route, provider, name) ELSE name END, run,
        avg(({FAILED_AT_FIRST})::INT), max(error_type) FROM calls
        WHERE NOT redone AND NOT outcome_unknown AND {one_of("run", rows)} GROUP BY 1, 2, 3"""
    shares: defaultdict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    errors: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for is_model, subject, run, share, error in snapshot.rows(sql):
        key = PROVIDER_ERRORS if is_model else TOOL_ERRORS, subject
        shares[key][rows[run]] = share
        if error and is_new[rows[run]]:
            errors[key][error] += 1
    found = []
    for key in sorted(shares, key=lambda key: (-len(shares[key]), key))[:MOST_SUBJECTS]:
        shift = shift_of_share(cohort, shares[key])
        if shift and shift.z >= SUSPECT_LEVEL + 0.5 and shift.rise >= max(MATERIAL_POINTS, shift.base / 2):
            found.append(
                Failing(*key, shift, min(errors[key], key=lambda each: (-errors[key][each], each), default=None))
            )
    return sorted(found, key=lambda each: -each.shift.rise * each.shift.new_n)


def shift_of_share(cohort: Cohort, by_row: dict[int, float]) -> Shift | None:
    values = np.full(len(cohort.runs), np.nan)
    values[list(by_row)] = list(by_row.values())
    return measure(values, cohort.design, 1, rate=True)


def moved(shift: Shift) -> str:
    return f"went from {SHARE.words(shift.true_base)} to {SHARE.words(shift.true_new)}"
