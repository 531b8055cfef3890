"""Add the scores, the request and both answers to the listed cases. A diagnosis goes without, since it is shared."""

from collections import defaultdict

from spanbook.features.releases.cases import CASE_KEY, CaseKey, runs_of_cases
from spanbook.features.releases.score_results import ComparedCase, Flipped
from spanbook.features.releases.score_wording import CASE_KINDS
from spanbook.features.releases.sides import Sides
from spanbook.features.runs.texts import read_previews
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.scores import SCORE_FIGURES, SCORE_KEYS, is_note, latest_scores, summarise_scores
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

# Of each kind. A run is read whole to find its answer.
MOST_WITH_TEXT = 50


def add_details(snapshot: Snapshot, flipped: Flipped, sides: Sides, settings: Settings | None) -> list[str]:
    """Fill the cases in, and return notes on text that was not read."""
    lists: list[list[ComparedCase]] = [getattr(flipped, kind) for kind in CASE_KINDS]
    cases = {(case.slice or "", case.scenario): case for each in lists for case in each}
    if cases and snapshot.most_rows("scores"):
        base, new = (_scores(snapshot, side.where, list(cases)) for side in (sides.base, sides.new))
        for key, case in cases.items():
            case.base.scores, case.new.scores = base.get(key, {}), new.get(key, {})
    first = [case for each in lists for case in each[:MOST_WITH_TEXT]]
    found, notes = read_previews(snapshot, [side.run for case in first for side in (case.base, case.new)], settings)
    for case in first:
        for side in (case.base, case.new):
            if text := found.get(side.run):
                case.request, side.answer = text.request or case.request, text.answer
    return notes


def _scores(snapshot: Snapshot, where: RunFilter, keys: list[CaseKey]) -> dict[CaseKey, dict[str, float | str]]:
    condition, parameters = runs_of_cases(where, keys)
    by = ", ".join(("of_slice", "scenario", *SCORE_KEYS))
    sql = f"""SELECT {by}, {SCORE_FIGURES} FROM ({latest_scores()}) AS latest
        JOIN (SELECT run, {CASE_KEY} FROM runs WHERE {condition}) AS chosen USING (run) GROUP BY {by}"""
    rows = defaultdict(list)
    for row in snapshot.dicts(sql, parameters):
        if not is_note(row["score"]):
            rows[row["of_slice"], row["scenario"]].append(row)
    return {
        key: {
            name: next(iter(summary.labels), "") if summary.mean is None else summary.mean
            for name, summary in summarise_scores(of_case, runs=1).items()
        }
        for key, of_case in rows.items()
    }
