"""The transcript of a run or a session: its messages, each with the findings and errors that happened at it."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from spanbook.analysis.history import Key, key
from spanbook.analysis.rows import RunRow
from spanbook.errors import NotFound, SpanbookError
from spanbook.features.conversations.previews import preview
from spanbook.features.conversations.reading import RunText, read_runs
from spanbook.features.runs.listings import RunEntry, run_entry
from spanbook.features.shared.content_reads import note_reads
from spanbook.features.shared.figures import Cost, Tokens, milliseconds, spend_of_runs, usd
from spanbook.features.shared.large_runs import check_size
from spanbook.features.shared.lookup import LAST, find_run
from spanbook.features.shared.missing_text import why_content_is_missing, why_no_text
from spanbook.model import attrs
from spanbook.model.messages import Message, Role
from spanbook.model.records import END_OF_TIME_NS, Span
from spanbook.model.wording import counted
from spanbook.pricing.usage import add_known
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.store import without_gc

if TYPE_CHECKING:
    from spanbook.features.shared.log_text import LogText


class MessageFinding(Struct):
    code: str
    severity: str
    # Only at the first message that the finding points at.
    fact: str | None


class MessageError(Struct):
    span: str
    name: str
    text: str


class MessageEntry(Struct, gc=False):
    # Its place in the whole transcript, from 0.
    index: int
    role: Role
    # For a tool: its result, or None if that was not recorded.
    text: str | None
    reasoning: str | None
    tool: str | None
    arguments: Any
    failed: bool
    run: str
    span: str
    agent: str | None
    agent_span: str
    # 0 in the main conversation, 1 in a sub-agent's, and so on.
    depth: int
    # Said before its run, and only sent again in it.
    is_history: bool
    findings: tuple[MessageFinding, ...] = ()
    errors: tuple[MessageError, ...] = ()
    # Of the call that gave this answer or result.
    model: str | None = None
    duration_ms: float | None = None
    usd: float | None = None
    estimated_usd: float | None = None


class Totals(Struct):
    runs: int
    llm_calls: int
    tool_calls: int
    tool_errors: int
    # The sum of the runs' own times, without the pauses between them. A lower bound unless all `ended`.
    duration_ms: float | None
    ended: bool
    tokens: Tokens
    cost: Cost


class Transcript(Struct):
    session: str | None
    # Oldest first.
    runs: list[RunEntry]
    totals: Totals
    messages: list[MessageEntry]
    # How many messages there are, of which `messages` may be a part.
    total: int
    # Why text is missing.
    notes: list[str]


def runs_of(snapshot: Snapshot, reference: str, session: str | None) -> list[RunRow]:
    """Find one run, or a session's runs, oldest first."""
    if session is None:
        return [find_run(snapshot, reference).row]
    if reference != LAST:
        raise SpanbookError("name a run or a session, not both")
    for name in (session, session.strip()):
        if rows := list(snapshot.structs("runs", one_of("session", [name]))):
            check_size(sum(row.spans for row in rows))
            return sorted(rows, key=lambda row: (row.start_ns, row.run))
    raise NotFound(f"no run belongs to a session {session!r}; see `spanbook sessions`")


@without_gc()
def read_transcript(
    snapshot: Snapshot,
    rows: Sequence[RunRow],
    settings: Settings,
    session: str | None = None,
    log: "LogText | None" = None,
) -> Transcript:
    """Read runs as one conversation. Show it only through `window`, which notes the read."""
    entries: list[MessageEntry] = []
    shown, runs, read = _Shown(), {row.run: run_entry(row) for row in rows}, set()
    for text in read_runs(snapshot, rows, settings, log):
        read.add(text.row.run)
        ends = preview(text.conversation.request, text.conversation.answer)
        runs[text.row.run].request, runs[text.row.run].answer = ends.request, ends.answer
        messages = shown.new_among(text.conversation.messages)
        added = [_entry(index, each, text.row.run) for index, each in enumerate(messages, len(entries))]
        if added:
            _place_trouble(text, messages, added)
        entries += added
    notes = []
    if silent := [row for row in rows if row.run not in read]:
        which = f" for {len(silent):,} of {counted(len(rows), 'run')}. The latest has none" if session else ""
        notes.append(f"There is no text{which}, since {why_no_text(snapshot, silent[-1])}.")
    if read and (why := why_content_is_missing(snapshot, one_of("run", read))):
        notes.append(f"Some of the text was not kept, since {why}.")
    return Transcript(session, list(runs.values()), _totals(rows), entries, len(entries), notes)


def window(snapshot: Snapshot, whole: Transcript, offset: int, limit: int) -> Transcript:
    """Take some of the messages, with the figures of their calls, and note the read in the audit trail."""
    messages = whole.messages[offset : offset + limit]
    runs = {each.run for each in messages}
    note_reads(snapshot, runs)
    # An answer can be several messages, and its figures count once.
    first = {(each.run, each.span, each.role): each for each in reversed(messages) if not each.is_history}
    columns = "run, span_id, kind, name, duration_ns, cost_nanos, estimated_nanos"
    calls = snapshot.rows(f"SELECT {columns} FROM calls WHERE {one_of('run', runs)}") if runs else []
    for run_id, span_id, kind, name, duration_ns, cost_nanos, estimated_nanos in calls:
        if entry := first.get((run_id, span_id, "assistant" if kind == "llm" else "tool")):
            entry.model, entry.duration_ms = name if kind == "llm" else None, milliseconds(duration_ns)
            entry.usd, entry.estimated_usd = usd(cost_nanos), usd(estimated_nanos)
    return structs.replace(whole, messages=messages)


class _Shown:
    """What a session's earlier runs have said, so that a later run's copy of it is left out."""

    def __init__(self) -> None:
        self._said: set[Key] = set()
        self._earlier: list[Message] = []

    def new_among(self, messages: list[Message]) -> list[Message]:
        self._said.update(map(_identity, self._earlier))
        new = [
            each
            for each in messages
            if not ((each.is_history or each.role == "system") and _identity(each) in self._said)
        ]
        # A request that got no answer is resent before the next one, and its own run cannot tell that from a new one.
        for unanswered in self._unanswered():
            if new[1:] and new[1].role == "user" and _identity(new[0]) == _identity(unanswered):
                del new[0]
        self._earlier = self._unanswered() + new
        return new

    def _unanswered(self) -> list[Message]:
        answered = max((at for at, each in enumerate(self._earlier, 1) if each.role != "user"), default=0)
        return self._earlier[answered:]


def _identity(message: Message) -> Key:
    return key(structs.replace(message, role="assistant") if message.role == "tool" else message)


def _entry(index: int, message: Message, run: str) -> MessageEntry:
    return MessageEntry(
        index,
        message.role,
        message.text,
        message.reasoning,
        message.tool,
        message.arguments,
        message.failed,
        run,
        message.span,
        message.agent,
        message.agent_span,
        message.depth,
        message.is_history,
    )


def _place_trouble(text: RunText, messages: list[Message], entries: list[MessageEntry]) -> None:
    """Put each finding and error at its span's last message or, if that has none, at the last before its end."""
    tree = text.run.tree
    by_span = {entry.span: entry for entry in entries}
    # What is found of the whole run belongs at its answer, which a background task's messages may follow.
    if text.run.outcome.head.status != "error" and (main := [entry for entry in entries if not entry.depth]):
        by_span.setdefault(text.run.outcome.head.span_id, main[-1])
    by_time = sorted((message.time_ns, number) for number, message in enumerate(messages))

    def entry_at(span: Span) -> MessageEntry:
        before = bisect_right(by_time, (max(span.end_ns or END_OF_TIME_NS, span.start_ns + 1), -1))
        return by_span.get(span.span_id) or entries[by_time[max(before - 1, 0)][1]]

    for finding in text.row.findings:
        spans = [tree.spans[tree.index[each]] for each in finding.spans if each in tree.index]
        pointed = {entry.index: entry for entry in map(entry_at, spans)} or {0: entries[-1]}
        first, *others = (pointed[index] for index in sorted(pointed))
        first.findings += (MessageFinding(finding.code, finding.severity, finding.fact),)
        # A minor one, such as a missing price, can point at every call.
        for entry in others if finding.severity != "low" else ():
            entry.findings += (MessageFinding(finding.code, finding.severity, None),)
    # Inner spans first, since those around them often repeat their error.
    for span in reversed([span for span in tree.spans if span.status == "error"]):
        whole = text.content.get(str(span.attributes.get(attrs.ERROR_TEXT)))
        error, entry = str(whole or span.message or span.attributes.get(attrs.ERROR_TYPE) or ""), entry_at(span)
        is_known = entry.failed and error in (entry.text or "")
        if not is_known and all(error not in each.text for each in entry.errors):
            entry.errors = (MessageError(span.span_id, span.name, error or "failed"), *entry.errors)


def _totals(rows: Sequence[RunRow]) -> Totals:
    def total(column: str) -> Any:
        return reduce(add_known, (getattr(row, column) for row in rows))

    tokens, cost = spend_of_runs([structs.asdict(row) for row in rows])
    calls = total("llm_calls"), total("tool_calls"), total("tool_errors")
    ended = all(row.ended and row.duration_ns is not None for row in rows)
    return Totals(len(rows), *calls, milliseconds(total("duration_ns")), ended, tokens, cost)
