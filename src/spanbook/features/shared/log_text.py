"""A coding session's text, read from the agent's own log when it is asked for, and scrubbed. None of it is stored."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.conversation import Conversation, read_conversation
from spanbook.analysis.rows import RunRow
from spanbook.features.shared.excerpts import Excerpt
from spanbook.ingest.coding_agents import CLAUDE_CODE, spans
from spanbook.ingest.coding_agents.discovery import read_session
from spanbook.ingest.coding_agents.import_state import ImportedLogs
from spanbook.ingest.coding_agents.lines import SKIMMED_LINES
from spanbook.ingest.coding_agents.logs import Log as LogFile
from spanbook.ingest.coding_agents.session import Failure, Response, Session, Speech, ToolCall, Turn
from spanbook.ingest.coding_agents.work import find_work, subject_of
from spanbook.model import attrs
from spanbook.model.records import END_OF_TIME_NS, Log, Span
from spanbook.privacy.content_scrubber import CONTENT_BYTES
from spanbook.privacy.keys import load_secret
from spanbook.privacy.redactor import VALUE_BYTES, Redactor
from spanbook.settings import Settings
from spanbook.storage.reading_as import may_see_content


class LogText:
    def __init__(self, session: Session, settings: Settings) -> None:
        self._session = session
        self._spans = spans.SessionSpans(session)
        self._sources = self._spans.sources
        self._answers: dict[str, list[Any]] = {}
        for record in self._spans.records:
            if isinstance(record, Log):
                self._answers.setdefault(record.span_id, []).append(record.body)
        self._settings, self._secret = settings, load_secret(settings)
        self._scrubber = Redactor(settings, self._secret).scrubber

    def conversation(self) -> Conversation:
        held, logs, content = self.as_recorded()
        if not held:
            return Conversation([], None, None)
        return read_conversation(CallTree(self._session.id, held, END_OF_TIME_NS), logs, content)

    def as_recorded(self) -> tuple[list[Span], list[Log], dict[str, Any]]:
        """Return the session's spans, logs and content, just as they would have been recorded."""
        content: dict[str, Any] = {}
        redactor = Redactor(
            self._settings, self._secret, lambda _, fingerprint, value: content.update({fingerprint: value})
        )
        records = [redactor.record(copy(record)) for record in self._spans.records]
        logs = [record for record in records if isinstance(record, Log)]
        return [record for record in records if isinstance(record, Span)], logs, content

    def requests(self) -> list[Excerpt]:
        """Return the first request, and the last if there are several."""
        asked = spans.requests(self._session.main.turns if self._session.main else [])
        return [self._excerpt(turn) for turn in asked[:1] + asked[1:][-1:]]

    def answer(self) -> str | None:
        answer = _last_answer(self._session)
        return None if answer is None else self._line(answer.message.text or "")

    def excerpt(self, span_id: str) -> Excerpt | None:
        return None if (source := self._sources.get(span_id)) is None else self._excerpt(source)

    def content(self, span_id: str) -> dict[str, Any]:
        """Return a span's content, by the name of the attribute that holds its fingerprint."""
        source = self._sources.get(span_id)
        found: dict[str, Any] = {}
        if isinstance(source, ToolCall):
            found = {attrs.TOOL_ARGUMENTS: source.arguments, attrs.TOOL_RESULT: source.result}
        elif isinstance(source, Turn):
            found = {attrs.REQUEST: source.prompt}
        elif isinstance(source, Response):
            found = {attrs.OUTPUT_MESSAGES: self._answers.get(span_id)}
        elif isinstance(source, Failure):
            found = {attrs.ERROR_TEXT: source.message or None}
        return {name: self._scrubber.value(value, CONTENT_BYTES) for name, value in found.items() if value is not None}

    def faults(self) -> list[Excerpt]:
        return [self._at(fault.reason, fault.place) for fault in self._session.faults[:3]]

    def file_names(self) -> tuple[list[str], list[str]]:
        """Name the files that were changed, and those that were read again after a compaction."""
        work = find_work(self._session)
        return list(map(self._line, work.changed)), list(map(self._line, work.read_again))

    def _excerpt(self, source: Any) -> Excerpt:
        text = subject_of(source) if isinstance(source, ToolCall) else getattr(source, "prompt", None)
        return self._at(text, source.place)

    def _at(self, text: str | None, place: tuple[str, int]) -> Excerpt:
        return Excerpt(self._line(text) if text else None, place[0], place[1] or None)

    def _line(self, text: str) -> str:
        return " ".join(self._scrubber.value(text, VALUE_BYTES).split())


def read_log_text(row: RunRow, settings: Settings) -> LogText | None:
    sessions = _sessions([(row.origin, row.run)], settings, partial(read_session, with_speech=True))
    return next((LogText(session, settings) for session in sessions), None)


def requests_and_answers(rows: Iterable[RunRow], settings: Settings) -> dict[str, tuple[str | None, ...]]:
    """Read the first request, last answer, title and branch of each session whose log is there, making no spans."""
    scrubber, found = Redactor(settings, load_secret(settings)).scrubber, {}
    for session in _sessions(((row.origin, row.run) for row in rows), settings, _read_for_preview):
        asked = spans.requests(session.main.turns if session.main else [])
        answer = _last_answer(session)
        texts = (
            asked[0].prompt if asked else None,
            answer.message.text if answer else None,
            session.title,
            session.branch,
        )
        found[session.id] = tuple(text and scrubber.value(text, VALUE_BYTES) for text in texts)
    return found


def tool_subjects(wanted: dict[tuple[str, str], list[str]], settings: Settings) -> dict[tuple[str, str], str]:
    """Read the command or file of tool calls, by run and span. `wanted` has their spans, by agent and run."""
    found = {}
    for session in _sessions(wanted, settings, read_session):
        log = LogText(session, settings)
        for span_id in wanted[session.agent, session.id]:
            if (excerpt := log.excerpt(span_id)) and excerpt.text:
                found[session.id, span_id] = excerpt.text
    return found


def _read_for_preview(agent: str, run_id: str, logs: list[LogFile]) -> Session:
    """Skim a session of Claude Code, if its first request and last answer are at its log's ends. Or else read it."""
    own = [log for log in logs if log.thread == run_id]
    if agent == CLAUDE_CODE and len(own) == 1:
        session = read_session(agent, run_id, own, Session(agent, run_id, with_speech=True, is_skimmed=True))
        asked, answer = spans.requests(session.main.turns if session.main else []), _last_answer(session)
        is_first = asked and not asked[0].is_copy and asked[0].place[1] <= SKIMMED_LINES
        if is_first and answer and answer.source.place[1] > SKIMMED_LINES:
            return session
    return read_session(agent, run_id, logs, with_speech=True)


def _last_answer(session: Session) -> Speech | None:
    own = {id(each) for turn in (session.main.turns if session.main else []) for each in (turn, *turn.responses)}
    said = (each for each in reversed(session.speeches) if id(each.source) in own)
    return next((each for each in said if each.message.role == "assistant" and each.message.text), None)


def _sessions(
    runs: Iterable[tuple[str, str]], settings: Settings, read: Callable[[str, str, list[LogFile]], Session]
) -> Iterator[Session]:
    if not may_see_content():
        return
    logs = ImportedLogs(settings.home)
    for agent, run_id in runs:
        with suppress(OSError):
            if present := logs.remaining(agent, run_id):
                yield read(agent, run_id, present)
