"""What a diagnosis makes of a score that got worse: its ablations, its evidence and its regression task."""

from collections.abc import Iterator

import numpy as np

from spanbook.features.releases.ablations import IMPROVEMENT_LEVEL, TOLERATED
from spanbook.features.releases.evidence import cite_run
from spanbook.features.releases.results import Evidence, Outcome, Role
from spanbook.features.releases.score_figures import ScoreFigure, scored_runs
from spanbook.features.releases.score_results import ScoreChange
from spanbook.features.releases.score_sample import ScoreSample
from spanbook.features.releases.score_wording import score_value
from spanbook.features.releases.shifts import stratum_means
from spanbook.features.releases.tasks import MIN_RUNS, Task, task_id
from spanbook.features.shared.scores import SCORE_PREFIX

_MOST_RUNS = 3


class ScoreSymptom:
    def __init__(self, figure: ScoreFigure, change: ScoreChange) -> None:
        self.place = figure.subject.place
        self.metric = SCORE_PREFIX + change.title
        self._figure, self._change = figure, change
        self._base, self._new = figure.means()

    def outcome(self, ablated: float | None = None, *, cleared: bool = False) -> Outcome:
        return Outcome(self._change.slice, self.metric, self._base, self._new, ablated, cleared)

    def evaluate(self, base: ScoreSample, new: ScoreSample, rerun: ScoreSample) -> Outcome:
        """Judge a rerun. It must be back near the baseline, and surely differ from the new runs."""
        subject = self._figure.subject
        before, after, again = (sample.rows.get(subject.name, []) for sample in (base, new, rerun))
        left, against = (ScoreFigure(subject, scored_runs(*sides)) for sides in ((before, again), (again, after)))
        if left.shift is None:
            return self.outcome()
        rise = left.shift.rise * left.unit
        is_back = rise / (self._new - self._base) <= TOLERATED
        return self.outcome(self._base + rise, cleared=is_back and against.has_moved(IMPROVEMENT_LEVEL))

    def evidence(self) -> Iterator[Evidence]:
        """Yield the new runs that moved furthest from their scenario's or slice's baseline, and some that did not."""
        figure, change = self._figure, self._change
        usual = stratum_means(figure.values, figure.design)[0][figure.design.strata]
        harm = (figure.values - usual) * np.sign(self._new - self._base)
        roles: dict[Role, np.ndarray] = {"supporting": harm > 0, "counter": harm <= 0}
        for role, chosen in roles.items():
            rows = np.flatnonzero(chosen & figure.runs.is_new)
            for row in rows[np.argsort(-harm[rows], kind="stable")][:_MOST_RUNS]:
                own, before = (score_value(change, float(each[row])) for each in (figure.values, usual))
                fact = f"{change.title} {own}, against {before} before"
                yield cite_run(figure.runs, row, role, fact)

    def task(self) -> Task:
        """Write a task whose limit is halfway between the releases."""
        change, limit = self._change, float(f"{self._base / 2 + self._new / 2:.6g}")
        task = Task(self.metric, min_runs=min(MIN_RUNS, change.base_n, change.new_n))
        task.id = task_id(change.slice, self.metric)
        task.min, task.max = (limit, None) if self._new < self._base else (None, limit)
        return task
