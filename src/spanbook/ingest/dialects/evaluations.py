"""`gen_ai.evaluation.result` events, to and from scores."""

from collections.abc import Iterator

from spanbook.model import attrs
from spanbook.model.records import (
    OWN_SCOPE,
    VERDICT_SCORE,
    Attributes,
    Log,
    Score,
    Span,
    make_score,
    run_of,
    verdict_of,
)
from spanbook.model.values import as_number, as_text

EVENT = "gen_ai.evaluation.result"
_NAME = "gen_ai.evaluation.name"
_VALUE = "gen_ai.evaluation.score.value"
_LABEL = "gen_ai.evaluation.score.label"
_AUTHOR = "spanbook.score.author"


def scores(record: Span | Log, time_ns: int, fields: Attributes) -> Iterator[Score]:
    """The scores in an evaluation event. None if it is outside any trace, or gives no name or no result."""
    run, name = run_of(record), as_text(fields.get(_NAME))
    value = as_number(fields.get(_VALUE))
    label = as_text(fields.get(_LABEL))
    if not run or name is None or (value is None and label is None):
        return
    if name == VERDICT_SCORE and (verdict := verdict_of(label) or verdict_of(value)):
        judged = make_score(run, name, verdict, time_ns)
        value, label = judged.value, judged.label
    author = as_text(fields.get(_AUTHOR) or record.resource.get(attrs.SERVICE)) or "import"
    yield Score(run, name, time_ns, value, label, record.span_id, author)


def as_log(score: Score, resource: Attributes) -> Log:
    given = {_NAME: score.name, _VALUE: score.value, _LABEL: score.label, _AUTHOR: score.author}
    fields = {name: value for name, value in given.items() if value is not None}
    return Log(score.time_ns, "INFO", EVENT, fields, score.run, score.span_id, None, resource, OWN_SCOPE)
