"""Store evaluators' results as scores, and withdraw them."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from spanbook.analysis.merge import standing_evaluations
from spanbook.analysis.rows import RunRow
from spanbook.content.files import open_redactor
from spanbook.errors import SpanbookError
from spanbook.features.evaluators.subject import Evaluator, Result
from spanbook.model.records import VERDICT_SCORE, Evaluation, Record, Score, make_score
from spanbook.model.values import storable
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings
from spanbook.storage.annotations import read_scores
from spanbook.storage.store import Store


def scores_for(evaluator: Evaluator, run: str, result: Result, time_ns: int, spans: int = 0) -> list[Score]:
    """Make the evaluator's own score, and its verdict if it gives one. Neither is redacted yet."""
    value, reason = result.value, result.reason and storable(result.reason)
    if value is None:
        score = Score(run, evaluator.name, time_ns)
    elif isinstance(value, bool):
        score = Score(run, evaluator.name, time_ns, float(value), "pass" if value else "fail")
    else:
        score = make_score(run, evaluator.name, storable(value) if isinstance(value, str) else value, time_ns)
    score.author = evaluator.name
    score.evaluation = Evaluation(evaluator.version, spans, result.cost_nanos, result.error, result.unknown, reason)
    # A verdict without a value keeps other evaluators from passing a run that this one might have failed.
    if evaluator.verdict and (value is None or value is False or (value is True and evaluator.verdict is True)):
        return [score, structs.replace(score, name=VERDICT_SCORE, evaluation=Evaluation(evaluator.version))]
    return [score]


def check_storable(evaluator: Evaluator, settings: Settings) -> None:
    """Refuse a name or version that redaction would change, since its results could not be found again."""
    score = Score("", evaluator.name, 0, evaluation=Evaluation(evaluator.version))
    if Redactor(settings, secret="").record(structs.replace(score)) != score:
        raise SpanbookError(
            f"the privacy settings would scrub the name or version of `{evaluator.name}`; give it another"
        )


def save_results(store: Store, evaluator: Evaluator, results: list[tuple[RunRow, Result]]) -> None:
    """Store results in place of the evaluator's earlier ones. A reason is kept only with a run whose content is."""
    store.settle_key()
    with store.read() as snapshot:
        stored = read_scores(snapshot, {row.run for row, _ in results})
        paths = {row.run: snapshot.content.content_path(row.run) for row, result in results if result.reason}
        with_content = snapshot.content.existing(paths.values()) if paths else set()
    records: list[Score] = []
    for row, result in results:
        # A withdrawal names a score by its time, so no two of a run may share one.
        time_ns = max([store.now_ns(), *(each.time_ns + 1 for each in stored[row.run] if each.evaluation)])
        kept = result if paths.get(row.run) in with_content else structs.replace(result, reason=None)
        scores = scores_for(evaluator, row.run, kept, time_ns, row.spans)
        earlier = [each for each in standing_evaluations(stored[row.run]) if each.author == evaluator.name]
        if not (result.unknown and any(each.evaluation == scores[0].evaluation for each in earlier)):
            records += [*_withdrawals(earlier, time_ns), *scores]
    if records:
        redactor = open_redactor(structs.replace(store.settings, record=bool(with_content)))
        redacted: list[Record] = [redactor.record(each) for each in records]
        store.add(redacted)


def withdraw_results(store: Store, evaluator: Evaluator, run_ids: list[str]) -> int:
    """Withdraw what any version of the evaluator said of these runs, and return of how many it had."""
    with store.read() as snapshot:
        stored = read_scores(snapshot, run_ids).values()
    given = [each for scores in stored for each in standing_evaluations(scores) if each.author == evaluator.name]
    if given:
        store.add(_withdrawals(given, store.now_ns()))
    return len({each.run for each in given})


def _withdrawals(scores: Iterable[Score], time_ns: int) -> Iterator[Score]:
    return (Score(each.run, each.name, time_ns, author=each.author, withdraws=each.time_ns) for each in scores)
