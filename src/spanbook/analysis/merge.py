"""Reduce a run's records, which arrive late, twice and in any order, to one of each."""

from collections.abc import Iterable

import msgspec

from spanbook.model.records import Score, Span

_encode = msgspec.json.Encoder(order="sorted").encode


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """The latest form of each span. Two different spans that share an id are both kept."""
    latest: dict[str, Span] = {}
    rivals: dict[str, list[Span]] = {}
    for span in spans:
        other = latest.setdefault(span.span_id, span)
        if other is span:
            continue
        ours, theirs = _stage(span), _stage(other)
        if ours > theirs:
            latest[span.span_id] = span
            rivals.pop(span.span_id, None)
        elif ours == theirs and span != other:
            rivals.setdefault(span.span_id, []).append(span)
    if not rivals:
        return list(latest.values())
    distinct = [each for span_id, others in rivals.items() for each in _distinct([latest.pop(span_id), *others])]
    return [*latest.values(), *distinct]


def merge_scores(scores: Iterable[Score]) -> list[Score]:
    """The distinct scores, oldest first."""
    distinct = {_encode(score): score for score in scores}
    return [score for _, score in sorted(distinct.items(), key=lambda entry: (entry[1].time_ns, entry[0]))]


def standing_scores(scores: Iterable[Score]) -> list[Score]:
    """The scores of one run that have not been withdrawn, oldest first."""
    return [each for each in _not_withdrawn(scores) if each.evaluation is None or each.has_value]


def standing_evaluations(scores: Iterable[Score]) -> list[Score]:
    """What evaluators have said of one run, oldest first. Those that failed or could not tell have no value."""
    return [each for each in _not_withdrawn(scores) if each.evaluation is not None]


def _not_withdrawn(scores: Iterable[Score]) -> list[Score]:
    merged = merge_scores(scores)
    withdrawn = {(each.name, each.withdraws) for each in merged}
    return [each for each in merged if each.withdraws is None and (each.name, each.time_ns) not in withdrawn]


def _stage(span: Span) -> tuple[int, bool, bool]:
    return span.revision, span.end_ns is not None, span.abandoned


def _distinct(spans: list[Span]) -> Iterable[Span]:
    """Keep the fullest of the forms of a span that differ only in detail, such as what was redacted."""
    fullest: dict[tuple[str | None, int, int | None, str], Span] = {}
    for span in sorted(spans, key=lambda each: (_kept_values(each), len(encoded := _encode(each)), encoded)):
        fullest[span.parent_id, span.start_ns, span.end_ns, span.name] = span
    return fullest.values()


def _kept_values(span: Span) -> int:
    values = (*span.attributes.values(), *span.resource.values())
    return sum(not (isinstance(value, str) and value.startswith("fp:")) for value in values)
