"""Give a run's summary the verdict that its scores make, without reading its spans."""

from collections.abc import Collection, Iterable

from spanbook.analysis.findings.catalog import BY_CODE
from spanbook.analysis.findings.finding import gravest_first
from spanbook.analysis.findings.stopping import false_success_of
from spanbook.analysis.head_span import find_callees
from spanbook.analysis.merge import standing_evaluations, standing_scores
from spanbook.analysis.outline import Outline, is_in_callee
from spanbook.analysis.rows import RunRow, VerdictBasis
from spanbook.analysis.run import Run
from spanbook.model import attrs
from spanbook.model.records import AGENT_KINDS, UNREADABLE_SCORE, VERDICT_SCORE, Score, verdict_of

_DETECTOR_ORDER = {code: number for number, code in enumerate(BY_CODE)}


def judge(row: RunRow, scores: Iterable[Score]) -> None:
    """Set the verdict, and the finding that depends on it."""
    basis = row.verdict_basis
    assert basis is not None
    score = _deciding_score(basis, scores)
    verdict = verdict_of(score.label) if score else basis.own
    if verdict != row.verdict:
        findings = [each for each in row.findings if each.code != "false_success"]
        findings += filter(None, [false_success_of(row.stop_reason, verdict, basis.head)])
        row.verdict = verdict
        row.findings = gravest_first(sorted(findings, key=lambda each: _DETECTOR_ORDER.get(each.code, len(BY_CODE))))
        row.codes = [each.code for each in row.findings]


def counting_scores(row: RunRow | None, scores: Collection[Score]) -> dict[str, Score]:
    """Choose the score of each name that counts for a run, which has no `row` until it arrives."""
    counting = {each.name: each for each in standing_scores(scores) if each.name != UNREADABLE_SCORE}
    counting.pop(VERDICT_SCORE, None)
    score = _deciding_score((row and row.verdict_basis) or VerdictBasis(""), scores)
    is_verdict = score and (row is None or row.verdict == verdict_of(score.label))
    return {VERDICT_SCORE: score} | counting if score and is_verdict else counting


def can_judge(row: RunRow, new: Iterable[Score]) -> bool:
    """Whether the summary alone says what these scores count for."""
    basis = row.verdict_basis
    return basis is not None and not (basis.is_mixed and any(each.span_id not in ("", basis.head) for each in new))


def find_basis(run: Run, scores: Iterable[Score]) -> VerdictBasis:
    spans, outcome = run.tree.spans, run.outcome
    callees = {spans[number].span_id for number in find_callees(run.tree, outcome.head_number)}
    service = outcome.head.resource.get(attrs.SERVICE)
    foreign = {span.span_id for span in spans if span.resource.get(attrs.SERVICE) != service}
    scored = {each.span_id for each in scores if each.name == VERDICT_SCORE}
    return VerdictBasis(
        outcome.head.span_id,
        outcome.verdict,
        spans[outcome.judge_number].span_id in foreign,
        bool(callees or foreign),
        sorted(callees & scored),
        sorted(foreign & scored),
    )


def restore_own_verdict(row: RunRow, outline: Outline, scores: Collection[Score]) -> None:
    """Take the scores' effect out of the summary of a pruned run. `scores` are those stored with that summary."""
    if row.verdict_basis is None:
        # Format 1 kept only the verdict that counted, so one that a score overruled is unknown.
        head = next((mark.span_id for mark in outline.marks if mark.kind in AGENT_KINDS), outline.marks[0].span_id)
        is_scored = VERDICT_SCORE in counting_scores(row, scores)
        row.verdict_basis = VerdictBasis(head, None if is_scored else row.verdict, is_mixed=True)
    judge(row, ())


def update_pruned_basis(row: RunRow, outline: Outline, scores: Iterable[Score]) -> None:
    """Note the verdict that late spans gave a pruned run, and which of its scores are a callee's."""
    basis, marks = row.verdict_basis, {mark.span_id: mark for mark in outline.marks}
    assert basis is not None
    basis.own = row.verdict
    if basis.is_mixed:
        callees = {score.span_id for score in scores if is_in_callee(marks, score.span_id, basis.head)}
        basis.callees = sorted(callees.union(basis.callees))


def _deciding_score(basis: VerdictBasis, scores: Iterable[Score]) -> Score | None:
    """Choose the verdict that counts. Evaluators are heard only if nobody else has judged the run."""
    verdicts = [each for each in scores if each.name == VERDICT_SCORE]
    given = _given_verdict(basis, verdicts)
    return given if given or basis.own else _evaluators_verdict(verdicts)


def _evaluators_verdict(verdicts: list[Score]) -> Score | None:
    """Fail a run that any evaluator failed. Pass it only if none of the others had an error or could not tell."""
    standing = standing_evaluations(verdicts)
    if failed := [each for each in standing if each.label == "fail"]:
        return failed[-1]
    return standing[-1] if standing and all(each.label == "pass" for each in standing) else None


def _given_verdict(basis: VerdictBasis, verdicts: list[Score]) -> Score | None:
    """The latest verdict that stands. Another service is heard only if the run's own is silent, and a callee never."""
    given = [
        each
        for each in reversed(standing_scores(verdicts))
        if each.evaluation is None and verdict_of(each.label) and each.span_id not in basis.callees
    ]
    if not basis.own or basis.is_own_foreign:
        return min(given, key=lambda each: each.span_id in basis.foreign, default=None)
    return next((each for each in given if each.span_id not in basis.foreign), None)
