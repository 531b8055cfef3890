"""One run's tree, and one span in full."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from spanbook.analysis.call_spans import has_failed, is_inferred
from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.critical_path import find_critical_path
from spanbook.analysis.integrity import is_background
from spanbook.analysis.rows import CallRow, RunRow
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
from spanbook.storage.store import without_gc

FAILED = ("error", "failed", "unended")
_MOST_LOGS = 200
_CALL_COLUMNS = (
    "run", "span_id", "kind", "name", "start_ns", "duration_ns", "failed", "failure_inferred", "outcome_unknown",
    "metered", "uncached_input", "cache_read", "cache_write", "cache_write_1h", "output", "reasoning", "cost_nanos",
    "estimated_nanos", "price_version",
)  # fmt: skip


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


class Inspection:
    """A run's spans, by their numbers in its tree. A span's node is made only when it is asked for.

    With `settings`, a coding session's text is read from the agent's log.
    """

    @without_gc()
    def __init__(self, found: Found, settings: Settings | None) -> None:
        self.row = row = found.row
        stored = found.tables.structs("calls", found.condition, fields=_CALL_COLUMNS)
        self.calls: dict[str, CallRow] = {call.span_id: call for call in stored}
        self.run = run = analysed(found)
        tree = run.tree
        self.critical = _critical_numbers(run, row)
        for call in run.calls:
            # A call's span has the true end of its stream, which a later span may have supplied.
            tree.spans[call.number] = call.span
        echoes = run.echoes()
        # The spans that a view lists.
        self.numbers = [number for number in range(len(tree.spans)) if number not in echoes]
        # What is wrong with each span, by the problem's code.
        self.problems: dict[str, dict[str, str]] = {}
        for problem in row.problems:
            self.problems.setdefault(problem.span, {})[problem.code] = problem.detail
        self._text = open_log_text(row, settings)

    @without_gc()
    def tree(self) -> TreeView:
        row = self.row
        return TreeView(
            row.run,
            row.name,
            known_moment(row.start_ns),
            row.stop_reason,
            milliseconds(row.duration_ns),
            None if row.critical_path_ns is None else row.path_inferred,
            list(map(self.node, self.numbers)),
        )

    def node(self, number: int) -> Node:
        tree = self.run.tree
        span, parent = tree.spans[number], tree.parents[number]
        start_ms, duration_ms = self.times(span)
        error, decision, retries = error_decision_and_retries(span)
        node = Node(
            span.span_id,
            span.parent_id,
            tree.depths[number],
            span.name,
            span.kind,
            start_ms,
            duration_ms,
            self.status(span),
            error,
            decision,
            retries,
            number in self.critical,
            parent != NO_PARENT and is_background(span, tree.spans[parent]),
            list(self.problems.get(span.span_id, ())),
            tokens=None,
            usd=None,
            source=self._text.excerpt(span.span_id) if self._text else None,
        )
        if (call := self.calls.get(span.span_id)) is not None:
            node.tokens = tokens_of(call, call.metered, 1) if call.kind == "llm" else None
            node.usd, node.estimated_usd = usd(call.cost_nanos), usd(call.estimated_nanos)
            node.called, node.failure_inferred = call.name, call.kind == "tool" and call.failure_inferred
        return node

    def times(self, span: Span) -> tuple[float | None, float | None]:
        """A span's start within the run, and its duration, in milliseconds."""
        has_time = is_dated(span.start_ns) or is_dated(span.end_ns or 0)
        start_ms = milliseconds(span.start_ns - self.row.start_ns) if has_time else None
        return start_ms, milliseconds(elapsed_ns(span.start_ns, span.end_ns))

    def status(self, span: Span) -> str:
        if span.end_ns is None:
            is_going = span.writer or (self.row.stop_reason == "running" and not span.abandoned)
            return "running" if is_going else "unended"
        if has_failed(span):
            return "error" if span.status == "error" else "failed"
        if span.status != "ok":
            return span.status
        if (call := self.calls.get(span.span_id)) is None or call.kind != "tool":
            return "unknown" if is_inferred(span) and attrs.TOOL_OK not in span.attributes else "ok"
        if call.outcome_unknown or call.failure_inferred:
            return "failed" if call.failed else "unknown"
        return "ok"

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
            self.node(number),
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


def inspect(snapshot: Snapshot, reference: str, settings: Settings) -> Inspection:
    return Inspection(find_run(snapshot, reference), settings)


def error_decision_and_retries(span: Span) -> tuple[str | None, str | None, int]:
    attributes = span.attributes
    return (
        span.message or as_text(attributes.get(attrs.ERROR_TYPE)),
        as_text(attributes.get(attrs.DECISION) or attributes.get(attrs.VERDICT)),
        sum(event.name == attrs.RETRY_EVENT for event in span.events) if span.events else 0,
    )


def _critical_numbers(run: CallTree, row: RunRow) -> set[int]:
    """Find the spans on the critical path. A call is on it if one of its echoes is."""
    if row.timing_withheld:
        return set()
    on_path = set(find_critical_path(run.tree, find_work(run.tree, run.outcome)).numbers)
    return on_path | {call.number for call in run.calls if not on_path.isdisjoint(call.echoes)}
