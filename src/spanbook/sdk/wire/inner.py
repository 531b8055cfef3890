"""Model calls that the provider made within a response, such as a compaction, and bills apart from it."""

from typing import Any

from spanbook.metering.extras import INNER_CALLS
from spanbook.metering.replies import inner_calls
from spanbook.model import attrs
from spanbook.model.values import as_text
from spanbook.sdk.wire.span import WireSpan

_INHERITED = (attrs.OPERATION, attrs.PROVIDER, attrs.ROUTE, attrs.SERVICE_TIER, attrs.NEARNESS)


def write_calls(call: WireSpan, usage: Any) -> None:
    if (record := call.record) is None:
        return
    outer = record.attributes
    outer.get(attrs.USAGE_EXTRAS, {}).pop(INNER_CALLS, None)
    for place, inner, counts in inner_calls(usage):
        model = as_text(inner.get("model")) or outer.get(attrs.RESPONSE_MODEL) or outer.get(attrs.REQUEST_MODEL)
        attributes = {name: outer.get(name) for name in _INHERITED} | {
            attrs.REQUEST_MODEL: model,
            # Without an id of its own, it would pass for a copy of the call around it.
            attrs.RESPONSE_ID: f"{outer.get(attrs.RESPONSE_ID)}-{place}",
            attrs.HELPER: True,
            attrs.COMPACTED: inner["type"] == "compaction" or None,
            **counts,
        }
        call.write_other(f"{inner['type']} {model}", "llm", record, (record.start_ns, record.start_ns), attributes)
