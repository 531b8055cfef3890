"""How far a run did what the other runs of its task did, and what their verdicts say of that."""

from collections import Counter, defaultdict

from spanbook.analysis.actions import SCHEME_LETTERS
from spanbook.features.triage.candidates import Candidate
from spanbook.features.triage.writes import Effect, distance

# The share of runs that are taken to fail where nothing is known.
BASE_RATE = 0.25
# Runs can agree on a mistake, or do the right thing and give a wrong answer.
_LEAST_DOUBT = 0.03
# What the vote counts for, beside one verdict on a run that did the same.
_VOTE_WEIGHT = 0.3
# The commonest so many effects of a task are searched for the nearest.
_MOST_SEARCHED = 32


class Task:
    """The runs of one task, by what they did. Every answer about a run leaves that run's own verdict out."""

    def __init__(self, runs: list[tuple[Candidate, Effect]]) -> None:
        self.size = len(runs)
        grouped = defaultdict(list)
        self._passing: dict[Effect, list[Candidate]] = {}
        self._failures: dict[Effect, int] = {}
        self._passes = 0
        for run, effect in runs:
            grouped[effect].append(run)
            if run.verdict == "pass":
                self._passing.setdefault(effect, []).append(run)
                self._passes += 1
            elif run.verdict == "fail":
                self._failures[effect] = self._failures.get(effect, 0) + 1
        # The commonest first.
        self.runs = dict(sorted(grouped.items(), key=lambda item: -len(item[1])))
        self._commonest = list(self.runs)[:_MOST_SEARCHED]
        self._passed = list(self._passing)[:_MOST_SEARCHED]
        # Runs seldom agree by chance, so an effect's votes grow faster than its runs. Some go to "none is right".
        self._votes = sum(len(each) ** 2 for each in grouped.values()) + BASE_RATE / (1 - BASE_RATE)
        # Where few runs agree on anything, differing says little.
        self._most_doubt = min(1 - _LEAST_DOUBT, (1 + len(self.runs[self._commonest[0]]) / self.size) / 2)

    def chance_of_failure(self, run: Candidate, effect: Effect) -> float:
        vote = min(max(1 - len(self.runs[effect]) ** 2 / self._votes, _LEAST_DOUBT), self._most_doubt)
        passes, failures = self.verdicts_on_the_same(run, effect)
        # To differ from every passing run counts as much as to match a failed one.
        failures += not passes and self.has_other_passing(run)
        return (failures + _VOTE_WEIGHT * vote) / (failures + passes + _VOTE_WEIGHT)

    def verdicts_on_the_same(self, run: Candidate, effect: Effect) -> tuple[int, int]:
        """Count the other runs with this effect that passed, and those that failed."""
        passes = len(self._passing.get(effect, ())) - (run.verdict == "pass")
        return passes, self._failures.get(effect, 0) - (run.verdict == "fail")

    def has_other_passing(self, run: Candidate) -> bool:
        return self._passes > (run.verdict == "pass")

    def nearest_passing(self, run: Candidate, effect: Effect) -> tuple[Candidate, Effect] | None:
        for each in [effect, *sorted(self._passed, key=lambda each: distance(effect, each))]:
            if other := next((other for other in self._passing.get(each, ()) if other is not run), None):
                return other, each
        return None

    def commonest_other(self, effect: Effect) -> tuple[Candidate, Effect] | None:
        """Find a run that did something else, which is at least as common and is not known to fail."""
        for each in self._commonest:
            if each != effect and each not in self._failures and len(self.runs[each]) >= len(self.runs[effect]):
                return self.runs[each][0], each
        return None


def comparable_groups(runs: list[tuple[Candidate, Effect]]) -> list[list[tuple[Candidate, Effect]]]:
    """Split a task's runs by how their arguments were hashed, since another key or release gives other hashes."""
    schemes = [effect[0][1][:SCHEME_LETTERS] if effect else "" for _, effect in runs]
    if len(set(schemes) - {""}) < 2:
        return [runs]
    [(commonest, _)] = Counter(filter(None, schemes)).most_common(1)
    groups = defaultdict(list)
    for run, scheme in zip(runs, schemes, strict=True):
        groups[scheme or commonest].append(run)
    return list(groups.values())
