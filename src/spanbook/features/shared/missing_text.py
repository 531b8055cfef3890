"""Why a run's text or recording is missing, and the cure. Every view that lacks text asks here."""

from collections.abc import Sequence

from msgspec import Struct

from spanbook.analysis.rows import RunRow
from spanbook.content.size_cap import NOT_DELIVERED, NOT_KEPT
from spanbook.features.shared.detail import may_have_lost_content
from spanbook.ingest.coding_agents import AGENTS
from spanbook.model import attrs
from spanbook.model.records import OWN_SCOPE, Attributes, Event, Span
from spanbook.privacy.allow_list import is_known_content
from spanbook.storage.reading_as import may_see_content
from spanbook.storage.snapshot import Snapshot, one_of

# A run's first model calls stand for the rest.
_SAMPLED_SPANS = 20
# Tracers write these even when they are told to leave messages out.
_NO_MESSAGE = (attrs.ERROR_TEXT, attrs.TOOL_DEFINITIONS, "logfire.msg")
_MARKS = {"program": attrs.PROGRAM_KEEPS, "server": attrs.COLLECTOR_KEEPS, "import": attrs.IMPORT_KEEPS}


class Hint(Struct, frozen=True):
    cause: str
    # Clauses, which read well after "since".
    why: str
    cure: str | None = None

    def __str__(self) -> str:
        return f"{self.why}; {self.cure}" if self.cure else self.why


HIDDEN = Hint("role", "the role `viewer` sees no content", "ask for the role `reader`")
_HEAD_SAMPLED = Hint("sampled", "head sampling left it out", "raise `head_sample` in the program")
_BY_DETAIL = {
    "head": _HEAD_SAMPLED,
    "bare": _HEAD_SAMPLED,
    "tail": Hint("sampled", "tail sampling deleted it", "raise `tail_sample`"),
    "age": Hint("pruned", "retention has deleted it", "raise `retain_detail` to keep later runs' for longer"),
}
_PRUNED = Hint("pruned", "retention has deleted it", "raise `retain_content` to keep later runs' for longer")
_NOT_CAPTURED = Hint(
    "not_captured",
    "the tracer that made this run captured no text",
    "turn that on there, as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
)
_NOT_GIVEN = Hint(
    "not_captured", "the program gave Spanbook no text here", f"set `{attrs.INPUT_MESSAGES}` on a call that you mark"
)
_NOT_OURS = Hint(
    "no_recorder", "only Spanbook's SDK makes recordings", "run the program with `spanbook run --record -- COMMAND`"
)


def why_no_text(
    snapshot: Snapshot,
    row: RunRow,
    span: Span | None = None,
    *,
    recording: bool = False,
    tables: Snapshot | None = None,
) -> Hint:
    """Explain why a run, or one span of it, has no text. With `recording`, why it cannot be replayed.

    `tables` are those that the run was found with, from which its spans are read sooner.
    """
    if not may_see_content():
        return HIDDEN
    if hint := _BY_DETAIL.get(row.detail):
        return hint
    of_run = one_of("run", [row.run])
    if why := why_content_is_missing(snapshot, of_run):
        return Hint("refused", why, "put that right for later runs")
    if row.origin in AGENTS:
        return _NOT_OURS if recording else _of_coding_agent(snapshot, row)
    first = f"{of_run} ORDER BY kind != 'llm', start_ns, span_id LIMIT {_SAMPLED_SPANS}"
    spans = [span] if span else list((tables or snapshot).structs("spans", first))
    if not spans:
        return Hint("not_arrived", "none of the run's spans has arrived")
    marks = spans[0].resource
    if not marks.keys() & _MARKS.values() and snapshot.content.has(row.run):
        # It was stored before there were marks, and `record` was evidently on.
        marks = {attrs.PROGRAM_KEEPS if spans[0].origin == "sdk" else attrs.IMPORT_KEEPS: "all"}
    for place, mark in _MARKS.items():
        if marks.get(mark) == "minimal":
            cure = f"run it with SPANBOOK_PRIVACY=standard SPANBOOK_RECORD={'1' if recording else 'content'}"
            return Hint("minimal", f'the {place} ran with `privacy = "minimal"`', cure)
    if is_ours := spans[0].origin == "sdk" or attrs.PROGRAM_KEEPS in marks or spans[0].scope == OWN_SCOPE:
        # A program that neither records nor delivers leaves no mark, so its run came in a file.
        has_mark = attrs.COLLECTOR_KEEPS in marks or attrs.PROGRAM_KEEPS in marks
        hint = _of_program(marks, spans[0].origin != "sdk" and has_mark, recording)
    else:
        hint = _NOT_OURS if recording else _of_other_tracer(marks, _had_text(snapshot, of_run, spans))
    if hint is not None:
        return hint
    if not (recording or _had_text(snapshot, of_run, spans)):
        return _NOT_GIVEN if is_ours else _NOT_CAPTURED
    if may_have_lost_content(snapshot, row):
        return _PRUNED
    if is_ours and attrs.COLLECTOR_KEEPS in marks and (recording or span or not snapshot.content.has(row.run)):
        cure = "it comes while a program with `send_content` runs on that home, and reaches this server directly"
        return Hint("not_arrived", "the program was set to send it, but it has not arrived", cure)
    if not recording and span is None and snapshot.content.has(row.run):
        return Hint("no_messages", "what `record` kept of it holds no such message")
    return Hint("elsewhere", "it is not in this store, though `record` was on")


def why_content_is_missing(snapshot: Snapshot, condition: str) -> str | None:
    """Say why a program or collector refused content, from the log that it left. The condition is on `logs`."""
    if not snapshot.most_rows("logs"):
        return None
    lacking = f"(event = '{NOT_KEPT}' OR (event = '{NOT_DELIVERED}' AND origin != 'sdk'))"
    found = snapshot.rows(f"SELECT attributes ->> '$.why' FROM logs WHERE {lacking} AND ({condition}) LIMIT 1")
    return (found[0][0] or "there was no room") if found else None


def _of_program(marks: Attributes, was_sent: bool, recording: bool) -> Hint | None:
    """Name the first switch that was off between a program and this store. The cure names all that were."""
    enough, value, flag = (
        (("all",), "1", "--record") if recording else (("all", "content"), "content", "--record=content")
    )
    if was_sent and attrs.COLLECTOR_KEEPS not in marks and attrs.PROGRAM_KEEPS in marks:
        return Hint("not_exported", "the run was imported, and a file of spans has only fingerprints of the SDK's text")
    program, collector = marks.get(attrs.PROGRAM_KEEPS), marks.get(attrs.COLLECTOR_KEEPS)
    is_off, is_unsent = program not in enough, was_sent and attrs.SENDS_CONTENT not in marks
    is_declined = was_sent and collector not in enough
    variables = [f"SPANBOOK_RECORD={value}"] if is_off else []
    if is_unsent:
        variables.append("SPANBOOK_SEND_CONTENT=1")
    cures = [f"run the program with {' '.join(variables)}"] if variables else []
    if is_declined:
        cures.append(f"start the server with `spanbook serve {flag}`")
    cure = ", and ".join(cures)
    if is_off:
        return Hint("off", f"the program ran {_with_too_little(program)}", cure)
    if is_unsent:
        return Hint("not_sent", "the program kept it, but ran without `send_content`", cure)
    if is_declined:
        return Hint("declined", f"the program offered it, but the server ran {_with_too_little(collector)}", cure)
    return None


def _with_too_little(level: str | None) -> str:
    return 'with `record = "content"`, which keeps only messages' if level == "content" else "without `record`"


def _of_other_tracer(marks: Attributes, had_text: bool) -> Hint | None:
    if not had_text:
        return _NOT_CAPTURED
    if attrs.IMPORT_KEEPS in marks:
        return None
    if attrs.COLLECTOR_KEEPS not in marks:
        return Hint("not_imported", "it was imported without `--record`", "run `spanbook import --record FILE` again")
    if marks[attrs.COLLECTOR_KEEPS] == "off":
        cure = "start it with `spanbook serve --record=content`"
        return Hint("declined", "the tracer sent it, but the server ran without `record`", cure)
    return None


def _had_text(snapshot: Snapshot, of_run: str, spans: Sequence[Span]) -> bool:
    """Whether there are fingerprints of text, on the spans or on logs that they emitted."""
    parts: list[Span | Event] = [*spans, *(event for span in spans for event in span.events)]
    of_spans = one_of("span_id", [span.span_id for span in spans])
    logs = list(snapshot.structs("logs", f"{of_run} AND {of_spans} ORDER BY time_ns DESC, id LIMIT {_SAMPLED_SPANS}"))
    names = {name for part in (*parts, *logs) for name in part.attributes}.difference(_NO_MESSAGE)
    return any(log.body for log in logs) or any(map(is_known_content, names))


def _of_coding_agent(snapshot: Snapshot, row: RunRow) -> Hint:
    from spanbook.ingest.coding_agents.import_state import ImportedLogs

    if ImportedLogs(snapshot.home).remaining(row.origin, row.run):
        return Hint("not_captured", "the agent's log holds none")
    cure = "`spanbook import --record` keeps the text of the logs that are still there"
    return Hint("log_gone", "the agent's log is gone or was never imported here", cure)
