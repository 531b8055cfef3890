"""Find the tools that ran again in a replay, since nothing marked them."""

from collections import Counter

from spanbook.model import attrs
from spanbook.sdk import context
from spanbook.sdk.capture.exchange import Exchange
from spanbook.sdk.capture.request import Request
from spanbook.sdk.span_state import SpanState


class UnmarkedTools:
    """Sees a tool by its span, or by the model asking for it and a later prompt carrying the result."""

    def __init__(self) -> None:
        self._marked: set[str] = set()
        # Those that a marked tool of another name was served in. They may be only a framework's name for it.
        self._around_marked: set[str] = set()
        self._spans: Counter[str] = Counter()
        self._answered: Counter[str] = Counter()
        # The model calls whose replies are yet to be read, and the id and name of what the others asked for.
        self._unread: list[SpanState] = []
        self._asked: list[tuple[str, str]] = []

    def note_marked(self, name: str) -> None:
        self._marked.add(name)

    def note_call(self, kind: str, name: str) -> None:
        """Note a call that the replay intercepted."""
        if kind in ("tool", "mcp"):
            self.note_marked(name.removeprefix(f"{attrs.MCP_TOOL_CALL} "))
            around = (span.record for span in context.lineage() if span.kind == "tool")
            self._around_marked |= {str(record.attributes.get(attrs.TOOL_NAME)) for record in around if record}

    def note_span(self, name: str) -> None:
        self._spans[name] += 1

    def note_model_call(self, request: Request, exchange: Exchange) -> None:
        self._read_replies()
        asked, self._asked = self._asked, []
        for call_id, name in asked:
            # Some APIs give a call no id, and pair its result by name.
            if (call_id or name).encode() in (request.body or b""):
                self._answered[name] += 1
            else:
                self._asked.append((call_id, name))
        if exchange.span not in self._unread:  # a retry shares its span
            self._unread.append(exchange.span)

    def ran(self) -> dict[str, int]:
        """Count the calls of each unmarked tool that is known to have run."""
        counts = self._spans | self._answered
        return {name: count for name, count in counts.items() if name not in self._marked | self._around_marked}

    def may_have_run(self) -> list[str]:
        """Name the other unmarked tools that were called or asked for, with no sign that code of their own ran."""
        self._read_replies()
        names = self._around_marked | {name for _, name in self._asked}
        return sorted(names - self._marked - self.ran().keys())

    def _read_replies(self) -> None:
        unread, self._unread = self._unread, []
        for span in unread:
            if (record := span.record) is None:
                continue
            if record.end_ns is None:
                self._unread.append(span)
            elif not record.attributes.get(attrs.TOOL_FORCED):
                requests = record.attributes.get(attrs.TOOL_REQUESTS) or ()
                self._asked += [(call_id, name) for call_id, name in requests]
