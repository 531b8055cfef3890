"""A stored run, analysed again from its spans."""

from collections.abc import Iterable, Iterator

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.rows import RunRow
from spanbook.features.shared.detail import require_spans
from spanbook.features.shared.lookup import Found
from spanbook.model import attrs
from spanbook.model.records import END_OF_TIME_NS, Attributes, Span

_MODEL_LABELS = (attrs.OPERATION, attrs.PROVIDER, attrs.REQUEST_MODEL, attrs.RESPONSE_MODEL)


def analysed(found: Found) -> CallTree:
    require_spans(found.row)
    return analysed_spans(found.row, sharing_values(found.tables.structs("spans", found.condition)))


def analysed_spans(row: RunRow, spans: Iterable[Span]) -> CallTree:
    # As of a time that gives the stored stop reason again.
    as_of = row.start_ns if row.stop_reason == "running" else END_OF_TIME_NS
    return CallTree(row.run, spans, as_of)


def sharing_values(spans: Iterable[Span]) -> Iterator[Span]:
    """Let spans share what they repeat. Each is read with its own copies, which are half of a large run's memory."""
    resource: Attributes = {}
    share = dict[str, str]().setdefault
    for span in spans:
        span.trace_id, span.run = share(span.trace_id, span.trace_id), share(span.run, span.run)
        span.name, span.kind = share(span.name, span.name), share(span.kind, span.kind)
        span.status, span.origin = share(span.status, span.status), share(span.origin, span.origin)
        span.scope = share(span.scope, span.scope)
        span.parent_id = span.parent_id and share(span.parent_id, span.parent_id)
        for name in _MODEL_LABELS if span.kind == "llm" else ():
            if type(label := span.attributes.get(name)) is str:
                span.attributes[name] = share(label, label)
        span.resource = resource = resource if span.resource == resource else span.resource
        yield span
