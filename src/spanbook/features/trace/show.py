"""One run's tree, and one span in full."""

from datetime import datetime
from sys import intern
from typing import Any

from msgspec import Struct

from spanbook.analysis.call_spans import has_failed, is_inferred
from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.critical_path import find_critical_path
from spanbook.analysis.integrity import is_background
from spanbook.analysis.rows import CallRow
from spanbook.analysis.timing import find_work
from spanbook.analysis.tree import NO_PARENT
from spanbook.errors import NotFound
from spanbook.features.runs.listings import LogEntry, latest_logs
from spanbook.features.shared.content_reads import recorded_content
from spanbook.features.shared.excerpts import Excerpt, open_log_text
from spanbook.features.shared.figures import Tokens, known_moment, milliseconds, moment, tokens_of, usd
from spanbook.features.shared.lookup import Found, find_run
from spanbook.features.shared.missing_text import why_content_is_missing, why_no_text
from spanbook.features.shared.stored_run import analysed
from spanbook.model import attrs
from spanbook.model.records import Attributes, Link, Span, elapsed_ns, is_dated
from spanbook.model.values import as_text
from spanbook.privacy.allow_list import is_known_content
from spanbook.privacy.keys import is_fingerprint
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot, one_of

FAILED = ("error", "failed", "unended")
_MOST_LOGS = 200


class Node(Struct, gc=False):
    span: str
    parent: str | None
    depth: int
    name: str
    kind: str
    # From the start of the run.
    start_ms: float | None
    duration_ms: float | None
    # ok, error (the operation failed), failed (it reported a failure), unknown, running, or unended.
    status: str
    error: str | None
    decision: str | None
    retries: int
    critical: bool
    background: bool
    problems: list[str]
    # Only on the one span that a call is counted at.
    tokens: Tokens | None
    usd: float | None
    # For a coding session: the span's place in the agent's log, and the request or command there.
    source: Excerpt | None = None
    # The part of `usd` that is an estimate.
    estimated_usd: float | None = None
    # The model or tool that it calls.
    called: str | None = None
    # Whether its failure was read from its result.
    failure_inferred: bool = False


class TreeView(Struct):
    run: str
    name: str
    started: datetime | None
    stop_reason: str
    duration_ms: float | None
    critical_path_inferred: bool | None
    # In depth-first order.
    spans: list[Node]


class EventView(Struct):
    name: str
    time: datetime
    attributes: Attributes


class SpanView(Struct):
    run: str
    node: Node
    started: datetime | None
    scope: str
    attributes: Attributes
    resource: Attributes
    events: list[EventView]
    links: tuple[Link, ...]
    price_version: str | None
    # The content that was recorded or is in a coding agent's log, by attribute name.
    content: dict[str, Any]
    # Attributes of which only a fingerprint is kept: content, and those that the allow-list does not know.
    unrecorded: list[str]
    unknown: list[str]
    # What is wrong, for each of the node's problems.
    problems: dict[str, str]
    # Its own, oldest first, and whether there are earlier ones too.
    logs: list[LogEntry] = []
    more_logs: bool = False
    # Why some of its run's content was not kept, though it was being recorded.
    content_missing: str | None = None
    # Why its text, or that of one of its logs, is missing, and the cure.
    why_no_text: str | None = None


class _Call(Struct, gc=False):
    """What a span shows of its call. A run's whole rows of calls would take three times the memory."""

    name: str
    tokens: Tokens | None
    cost_nanos: int | None
    estimated_nanos: int
    price_version: str | None
    is_tool: bool
    failed: bool
    failure_inferred: bool
    outcome_unknown: bool

    @classmethod
    def of(cls, row: CallRow) -> "_Call":
        tokens = tokens_of(row, row.metered, 1) if row.kind == "llm" else None
        money = row.cost_nanos, row.estimated_nanos, row.price_version and intern(row.price_version)
        outcome = row.failed, row.failure_inferred, row.outcome_unknown
        return cls(intern(row.name), tokens, *money, row.kind == "tool", *outcome)


class Inspection:
    """A run's spans, analysed once. With `settings`, a coding session's text is read from the agent's log."""

    def __init__(self, found: Found, settings: Settings | None) -> None:
        self.row = found.row
        # What is wrong with each span, by the problem's code.
        self.problems: dict[str, dict[str, str]] = {}
        for problem in found.row.problems:
            self.problems.setdefault(problem.span, {})[problem.code] = problem.detail
        self.run, self._nodes, self.calls = _nodes(found, self.problems)
        self._text = open_log_text(found.row, settings)

    def tree(self) -> TreeView:
        row, echoes = self.row, self.run.echoes()
        return TreeView(
            row.run,
            row.name,
            known_moment(row.start_ns),
            row.stop_reason,
            milliseconds(row.duration_ns),
            None if row.critical_path_ns is None else row.path_inferred,
            [self._node(number) for number in range(len(self._nodes)) if number not in echoes],
        )

    def _number_of(self, span_prefix: str) -> int:
        index, span_prefix = self.run.tree.index, span_prefix.strip()
        if span_prefix in index:
            return index[span_prefix]
        matches = [number for span_id, number in index.items() if span_id.startswith(span_prefix)]
        if len(matches) != 1:
            cause = "several span ids" if matches else "no span id"
            raise NotFound(f"{span_prefix!r} is the start of {cause} in this run; see `spanbook show`")
        return matches[0]

    def span(self, span_prefix: str, snapshot: Snapshot) -> SpanView:
        """One span in full, with its logs and recorded content. Reading the content adds to the audit trail."""
        number = self._number_of(span_prefix)
        span, run_id = self.run.tree.spans[number], self.row.run
        hidden = {name: value for name, value in span.attributes.items() if is_fingerprint(value)}
        for position, event in enumerate(span.events, 1):
            if (whole := event.attributes.get(attrs.ERROR_TEXT)) and whole not in hidden.values():
                hidden[f"{attrs.ERROR_TEXT} of event {position}, {event.name}"] = whole
        recorded = recorded_content(snapshot, {run_id: set(hidden.values())})[run_id]
        content = {name: recorded[value] for name, value in hidden.items() if value in recorded}
        if self._text:
            content |= self._text.content(span.span_id)
        view = self.described(number, content)
        of_run = one_of("run", [run_id])
        if view.unrecorded:
            view.content_missing = why_content_is_missing(snapshot, of_run)
        logs = latest_logs(snapshot, f"{of_run} AND {one_of('span_id', [span.span_id])}", _MOST_LOGS + 1)
        view.logs, view.more_logs = logs[:_MOST_LOGS][::-1], len(logs) > _MOST_LOGS
        is_mute = span.kind in ("llm", "tool") and not content
        if view.unrecorded or is_mute or any(log.has_body and log.body is None for log in view.logs):
            view.why_no_text = str(why_no_text(snapshot, self.row, span))
        return view

    def described(self, number: int, content: dict[str, Any]) -> SpanView:
        span = self.run.tree.spans[number]
        missing = [name for name, value in span.attributes.items() if is_fingerprint(value) and name not in content]
        call = self.calls.get(span.span_id)
        return SpanView(
            self.row.run,
            self._node(number),
            known_moment(span.start_ns),
            span.scope,
            span.attributes,
            span.resource,
            [EventView(event.name, moment(event.time_ns), event.attributes) for event in span.events],
            span.links,
            call.price_version if call else None,
            content,
            [name for name in missing if is_known_content(name)],
            [name for name in missing if not is_known_content(name)],
            self.problems.get(span.span_id, {}),
        )

    def _node(self, number: int) -> Node:
        node = self._nodes[number]
        node.source = self._text.excerpt(node.span) if self._text else None
        return node


def inspect(snapshot: Snapshot, reference: str, settings: Settings) -> Inspection:
    return Inspection(find_run(snapshot, reference), settings)


def _nodes(found: Found, problems: dict[str, dict[str, str]]) -> tuple[CallTree, list[Node], dict[str, _Call]]:
    row = found.row
    run = analysed(found)
    calls = {call.span_id: _Call.of(call) for call in found.tables.structs("calls", found.condition)}
    tree = run.tree
    critical = set(() if row.timing_withheld else find_critical_path(tree, find_work(tree, run.outcome)).numbers)
    for each in run.calls:
        # A call's span has the true end of its stream, which a later span may have supplied.
        tree.spans[each.number] = each.span
        if critical.intersection(each.echoes):
            critical.add(each.number)
    nodes = []
    for number, (span, parent) in enumerate(zip(tree.spans, tree.parents, strict=True)):
        call = calls.get(span.span_id)
        node = Node(
            span.span_id,
            span.parent_id,
            tree.depths[number],
            span.name,
            span.kind,
            milliseconds(span.start_ns - row.start_ns) if is_dated(max(span.start_ns, span.end_ns or 0)) else None,
            milliseconds(elapsed_ns(span.start_ns, span.end_ns)),
            _status(span, row.stop_reason == "running"),
            span.message or as_text(span.attributes.get(attrs.ERROR_TYPE)),
            as_text(span.attributes.get(attrs.DECISION) or span.attributes.get(attrs.VERDICT)),
            sum(event.name == attrs.RETRY_EVENT for event in span.events) if span.events else 0,
            number in critical,
            parent != NO_PARENT and is_background(span, tree.spans[parent]),
            list(problems.get(span.span_id, ())),
            None if call is None else call.tokens,
            None if call is None else usd(call.cost_nanos),
            estimated_usd=None if call is None else usd(call.estimated_nanos),
            called=None if call is None else call.name,
        )
        if call is not None and call.is_tool:
            node.failure_inferred = call.failure_inferred
            if node.status == "ok" and (call.outcome_unknown or call.failure_inferred):
                node.status = "failed" if call.failed else "unknown"
        elif node.status == "ok" and is_inferred(span) and attrs.TOOL_OK not in span.attributes:
            node.status = "unknown"
        nodes.append(node)
    return run, nodes, calls


def _status(span: Span, run_is_going: bool) -> str:
    if span.end_ns is None:
        return "running" if span.writer or (run_is_going and not span.abandoned) else "unended"
    return span.status if span.status == "error" or not has_failed(span) else "failed"
