"""The latest scores of one side's runs. They are sampled apart from the runs, so that a rare score is read whole."""

from collections import defaultdict

from msgspec import Struct

from spanbook.features.shared.labels import Condition, labelled
from spanbook.features.shared.scores import EVALUATOR_VERSION, evaluator_errors, is_note, latest_scores
from spanbook.storage.snapshot import Snapshot, one_of

MAX_NAMES = 100
# For one name, and for all together.
_MOST_OF_A_NAME = 20_000
_MOST_ROWS = 200_000


class ScoredRun(Struct, gc=False):
    run: str
    slice: str | None
    scenario: str | None
    name: str
    weight: float
    value: float | None
    label: str | None
    author: str | None
    version: str | None


class ScoreSample(Struct):
    """Each field is by the score's name."""

    # How many runs have the score, and how many lack it because its evaluator failed.
    counts: dict[str, int] = {}
    errors: dict[str, int] = {}
    # Only of the commonest MAX_NAMES.
    rows: dict[str, list[ScoredRun]] = {}


def draw_scores(snapshot: Snapshot, runs: Condition) -> ScoreSample:
    if not snapshot.most_rows("scores"):
        return ScoreSample()
    condition, parameters = runs
    columns = f"run, {labelled('slice')} AS of_slice, {labelled('scenario')} AS of_scenario, name, weight"
    scored = f"""({latest_scores()}) AS latest
        JOIN (SELECT {columns} FROM runs WHERE {condition}) AS chosen USING (run)"""
    counted = snapshot.rows(
        f"SELECT score, count(*) AS n FROM {scored} GROUP BY score ORDER BY n DESC, score", parameters
    )
    counts = {name: count for name, count in counted if not is_note(name)}
    rows = defaultdict(list)
    if names := list(counts)[:MAX_NAMES]:
        most = min(_MOST_OF_A_NAME, _MOST_ROWS // len(names))
        sql = f"""SELECT score, run, of_slice, of_scenario, name, weight, value, label, author, {EVALUATOR_VERSION}
            FROM {scored} WHERE {one_of("score", names)}
            QUALIFY row_number() OVER (PARTITION BY score ORDER BY md5_number_lower(run)) <= {most}
            ORDER BY score, run"""
        for name, *row in snapshot.rows(sql, parameters):
            rows[name].append(ScoredRun(*row))
    return ScoreSample(counts, evaluator_errors(snapshot, runs), dict(rows))
