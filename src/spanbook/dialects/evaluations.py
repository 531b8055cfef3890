"""`gen_ai.evaluation.result` events, as scores."""

from collections.abc import Iterator

from spanbook.model.records import VERDICT_SCORE, Attributes, Log, Score, Span, make_score, run_of, verdict_of
from spanbook.model.values import as_number, as_text

EVENT = "gen_ai.evaluation.result"


def scores(record: Span | Log, time_ns: int, fields: Attributes) -> Iterator[Score]:
    """None for an event that is outside any trace, or gives no name or no result."""
    run, name = run_of(record), as_text(fields.get("gen_ai.evaluation.name"))
    value = as_number(fields.get("gen_ai.evaluation.score.value"))
    label = as_text(fields.get("gen_ai.evaluation.score.label"))
    if not run or name is None or (value is None and label is None):
        return
    if name == VERDICT_SCORE and (verdict := verdict_of(label) or verdict_of(value)):
        judged = make_score(run, name, verdict, time_ns)
        value, label = judged.value, judged.label
    yield Score(run, name, time_ns, value, label, record.span_id)
