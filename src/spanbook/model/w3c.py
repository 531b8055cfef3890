"""The `traceparent` and `tracestate` headers of W3C Trace Context."""

import re
from collections.abc import Iterable

from msgspec import Struct

SAMPLED = 0x01
RANDOM_TRACE_ID = 0x02
_MAX_STATE_MEMBERS = 32

_PARENT = r"([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
_STATE_MEMBER = r"[a-z0-9][a-z0-9_*/@-]{0,255}=[ -+\--<>-~]{0,255}[!-+\--<>-~]"


class TraceContext(Struct, frozen=True):
    """A span in another process."""

    trace_id: str
    span_id: str
    flags: int = SAMPLED | RANDOM_TRACE_ID
    state: str = ""


def format_headers(context: TraceContext) -> dict[str, str]:
    headers = {"traceparent": f"00-{context.trace_id}-{context.span_id}-{context.flags:02x}"}
    if context.state:
        headers["tracestate"] = context.state
    return headers


def parse_headers(headers: Iterable[tuple[str, str]]) -> TraceContext | None:
    """Parse the trace context from header pairs. A repeated `traceparent` is invalid; `tracestate` headers combine."""
    pairs = [(name.lower(), value.strip(" \t")) for name, value in headers]
    parents = [value for name, value in pairs if name == "traceparent"]
    match = re.fullmatch(_PARENT, parents[0]) if len(parents) == 1 else None
    if match is None:
        return None
    version, trace_id, span_id, flags, later_fields = match.groups()
    if version == "ff" or (version == "00" and later_fields) or not int(trace_id, 16) or not int(span_id, 16):
        return None
    state = _parse_state(",".join(value for name, value in pairs if name == "tracestate"))
    return TraceContext(trace_id, span_id, int(flags, 16) & (SAMPLED | RANDOM_TRACE_ID), state)


def _parse_state(text: str) -> str:
    members = [member for part in text.split(",") if (member := part.strip(" \t"))]
    if len(members) > _MAX_STATE_MEMBERS or not all(re.fullmatch(_STATE_MEMBER, each) for each in members):
        return ""
    first_by_key: dict[str, str] = {}
    for member in members:
        first_by_key.setdefault(member.partition("=")[0], member)
    return ",".join(first_by_key.values())
