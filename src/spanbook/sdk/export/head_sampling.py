"""What is sent of a run that head sampling drops: one span, which carries all that its totals need."""

from functools import lru_cache

from msgspec import structs

from spanbook.ingest.dialects.delivered import pack
from spanbook.model import attrs
from spanbook.model.records import Span
from spanbook.privacy.allow_list import treatment

# A longer run takes several carriers, which keeps each of a size that back ends take.
SPANS_PER_CARRIER = 200

_LABELS = frozenset({attrs.TOOL_NAME, attrs.ROUTE, attrs.SESSION, attrs.USER, attrs.ERROR_TYPE, attrs.MCP_METHOD})


def carriers(spans: list[Span]) -> list[Span]:
    """Pack the spans of one trace, given in the order in which they ended, into spans that carry their totals."""
    ordered = sorted(map(_bare, spans), key=is_root)
    groups = (ordered[first : first + SPANS_PER_CARRIER] for first in range(0, len(ordered), SPANS_PER_CARRIER))
    return [pack(group[-1], group[:-1]) for group in groups]


def is_root(span: Span) -> bool:
    return span.parent_id is None or span.remote_parent


def _bare(span: Span) -> Span:
    if is_root(span) or span.kind in ("run", "agent"):
        return structs.replace(span, attributes=span.attributes | {attrs.SAMPLED_OUT: True})
    return structs.replace(
        span,
        attributes={key: value for key, value in span.attributes.items() if _is_counted(key)},
        events=tuple(event for event in span.events if event.name == attrs.RETRY_EVENT),
    )


@lru_cache(maxsize=4096)
def _is_counted(key: str) -> bool:
    """Whether an attribute is needed to count and price a call. The `minimal` privacy level keeps those."""
    return key in _LABELS or treatment(key, own=False, minimal=True, keep=()) != "drop"
