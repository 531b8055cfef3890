"""Causes that need no ablation to be seen: one result that took over a tool, or one user who took over the spend."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from spanbook.features.releases.clues import SUSPECT_LEVEL, runs_for_calls
from spanbook.features.releases.cohorts import Cohort, Place
from spanbook.features.releases.evidence import cite_run
from spanbook.features.releases.failing_calls import MOST_SUBJECTS, moved, shift_of_share
from spanbook.features.releases.results import Evidence
from spanbook.features.releases.sample import Flags, Runs
from spanbook.model.empty_results import EMPTY_MARK
from spanbook.storage.snapshot import Snapshot, one_of

TOOL_RESULTS, USER_TRAFFIC = "tool_results", "user_traffic"
# One result has taken over if its share of a tool's calls rose by this much.
_RESULT_RISE = 0.3
# A user has if their share of the spend rose by this much and this many times, in more runs than one conversation has.
_SPEND_RISE, _SPEND_GROWTH, _LEAST_RUNS = 0.15, 3, 20
_EXAMPLES = 3


class Takeover(Struct):
    factor: str
    words: str
    # Which of the runs of both sides it is about.
    runs: Flags
    evidence: list[Evidence]

    @property
    def sentence(self) -> str:
        return f"{self.words[0].upper()}{self.words[1:]}."

    def covers(self, place: Place, runs: Runs) -> bool:
        """Whether nearly all the new runs of a place are its own."""
        return bool(self.runs[place.among(runs) & runs.is_new].mean() >= 0.9)


def constant_results(snapshot: Snapshot, cohort: Cohort) -> Iterator[Takeover]:
    """Find the tools that have come to give one result. That is no error, and may even make runs cheaper."""
    rows, is_new = runs_for_calls(cohort), cohort.runs.is_new
    sql = f"""SELECT name, run, result_mark, emptiness_unknown FROM calls
        WHERE result_mark IS NOT NULL AND {one_of("run", rows)}"""
    marks: defaultdict[str, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    unmarked = set()
    for name, run, mark, is_emptiness_unknown in snapshot.rows(sql):
        marks[name][rows[run]].append(mark)
        if is_emptiness_unknown:
            unmarked.add(name)
    for name in sorted(marks, key=lambda name: (-len(marks[name]), name))[:MOST_SUBJECTS]:
        new = Counter(mark for row, own in marks[name].items() if is_new[row] for mark in own)
        commonest = min(new, key=lambda mark: (-new[mark], mark), default=-1)
        if commonest == EMPTY_MARK and name in unmarked:
            continue
        shift = shift_of_share(cohort, {row: own.count(commonest) / len(own) for row, own in marks[name].items()})
        # A tool that always gave one result, and now gives another, has not stopped varying.
        before = Counter(mark for row, own in marks[name].items() if not is_new[row] for mark in own)
        usual = max(before.values(), default=0) / max(before.total(), 1)
        if shift and shift.z >= 2 * SUSPECT_LEVEL and shift.true_new - usual >= _RESULT_RISE:
            touched = np.isin(np.arange(len(is_new)), [row for row, own in marks[name].items() if commonest in own])
            words = f"the calls of {name} that give one and the same result, such as an empty one, {moved(shift)}"
            yield Takeover(TOOL_RESULTS, words, touched, _evidence(cohort.runs, touched, f"{name} gave that result"))


def heavy_users(runs: Runs) -> Iterator[Takeover]:
    """Find the users who have come to a large share of the spend, by more runs or by dearer ones."""
    users, spend = runs.labels["user"], np.nan_to_num(runs.numbers["cost"]) * runs.numbers["weight"]
    base_total, new_total = spend[~runs.is_new].sum(), spend[runs.is_new].sum()
    # Without users on both sides, a share says nothing.
    if not (base_total and new_total) or (users[~runs.is_new] != "").mean() < 0.5:
        return
    for user, count in Counter(users[runs.is_new]).most_common(MOST_SUBJECTS):
        if not user or count < _LEAST_RUNS:
            continue
        own = users == user
        before, costs = spend[own & ~runs.is_new].sum() / base_total, np.sort(spend[own & runs.is_new])
        # A few dear runs are no takeover.
        if costs[:-_EXAMPLES].sum() / new_total >= max(before + _SPEND_RISE, before * _SPEND_GROWTH):
            words = f"the share of spend of user={user} went from {before:.0%} to {costs.sum() / new_total:.0%}"
            yield Takeover(USER_TRAFFIC, words, own, _evidence(runs, own, "it is one of that user's dearest runs"))


def _evidence(runs: Runs, chosen: Flags, fact: str) -> list[Evidence]:
    """Cite the dearest of the chosen runs of the new side."""
    rows = np.flatnonzero(chosen & runs.is_new)
    dearest = rows[np.argsort(-runs.numbers["cost"][rows], kind="stable")[:_EXAMPLES]]
    return [cite_run(runs, row, "supporting", fact) for row in dearest]
