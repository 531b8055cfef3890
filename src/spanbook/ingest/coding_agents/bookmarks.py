"""Save a reader's state near the end of a large log, so that the next import starts there.

The state keeps the last turn and its last response. Of all before those it keeps totals and checksums of ids, and a
line that refers to one of them causes a whole read. Prompts and file names are kept only as fingerprints.
"""

import io
import pickle
from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from spanbook.ingest.coding_agents.discovery import read_session
from spanbook.ingest.coding_agents.logs import Log
from spanbook.ingest.coding_agents.session import Earlier, Position, Session, Thread, ToolCall, Turn
from spanbook.ingest.coding_agents.settled import NeedsWholeLog, recent_ids
from spanbook.ingest.coding_agents.spans import count_calls, requests
from spanbook.ingest.coding_agents.work import SPAWNING_TOOLS, summarize_files
from spanbook.model.values import as_text
from spanbook.privacy.keys import is_fingerprint
from spanbook.privacy.redactor import VALUE_BYTES, Redactor

# A bookmark stays this far from the end, since a line often changes what the last few began.
_TAIL_BYTES = 256 * 1024


class Bookmark(Struct, gc=False):
    path: str
    offset: int
    lines: int
    # Of the bytes before the offset.
    checksum: int
    state: bytes


def read_from(
    bookmark: Bookmark | None,
    agent: str,
    session_id: str,
    logs: Sequence[Log],
    size: int,
    redactor: Redactor,
    *,
    with_speech: bool = False,
) -> tuple[Session, Bookmark | None]:
    """Read a session, whose own log has `size` bytes, from a bookmark or else whole. Also returns the next bookmark."""
    paths = [log.path for log in logs if log.thread == session_id]
    if len(paths) != 1:
        return read_session(agent, session_id, logs, with_speech=with_speech), None
    fingerprint, latest = cache(redactor.hasher.fingerprint), bookmark

    def save(reader: Any, at: Position) -> bool:
        nonlocal latest
        if not (_can_pause(session) and reader.can_pause()):
            return False
        pickler = _Pickler(state := io.BytesIO(), redactor, fingerprint)
        pickler.dump((session, reader))
        latest = None if pickler.has_secret else Bookmark(paths[0], at.offset, at.lines, at.checksum, state.getvalue())
        return True

    position = Position(save, max(size - _TAIL_BYTES, size // 2))
    session = Session(agent, session_id)
    try:
        if bookmark is not None:
            if bookmark.path != paths[0]:
                raise NeedsWholeLog
            session, position.reader = _Unpickler(io.BytesIO(bookmark.state)).load()
            session.mask = fingerprint
            position.offset, position.lines, position.checksum = bookmark.offset, bookmark.lines, bookmark.checksum
        session.position, session.with_speech = position, with_speech
        return read_session(agent, session_id, logs, session), latest
    except (NeedsWholeLog, pickle.UnpicklingError):
        return read_from(None, agent, session_id, logs, size, redactor, with_speech=with_speech)


def _can_pause(session: Session) -> bool:
    """Whether nothing is under way that would need the log's text later."""
    if session.main is None or not session.main.turns or not session.project:
        return False
    turn = session.main.turns[-1]
    return bool(turn.responses) and turn.failure is None and all(tool.end_ns for tool in reversed(turn.tools))


class _Pickler(pickle.Pickler):
    """Writes each part of a session without its text and its settled calls. Readers do that in `__getstate__`."""

    def __init__(self, file: io.BytesIO, redactor: Redactor, fingerprint: Any) -> None:
        super().__init__(file, 5)
        self._redactor, self._fingerprint = redactor, fingerprint
        # Whether a name or id in the state is one that the store would scrub.
        self.has_secret = False

    def persistent_id(self, value: Any) -> None:
        if type(value) is str and self._redactor.text(value, VALUE_BYTES) != value:
            self.has_secret = True

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Session):
            ids = recent_ids(value.first_responses)
            value = replace(value, title=None, branch=None)
            value = replace(
                value, earlier=self._earlier(value), first_responses=ids, speeches=[], position=None, mask=str
            )
        elif isinstance(value, Thread):
            *dropped, last = value.turns
            end_ns = dropped[-1].extent()[1] if dropped else value.dropped_end_ns
            value = replace(value, turns=[last], dropped=value.dropped + len(dropped), dropped_end_ns=end_ns)
        elif isinstance(value, Turn):
            calls: list[Any] = [*value.responses[:-1], *value.tools]
            times = [
                *value.settled,
                *(time_ns for call in calls for time_ns in (call.start_ns, call.end_ns) if time_ns),
            ]
            value = replace(value, prompt_length=value.prompt_length or len(value.prompt or ""))
            kept = {"prompt": self._mask(value.prompt), "responses": value.responses[-1:], "tools": [], "failure": None}
            value = replace(value, settled=(min(times), max(times)) if times else (), **kept)
        elif isinstance(value, ToolCall):
            prompt = as_text(value.arguments.get("prompt")) if isinstance(value.arguments, dict) else None
            value = replace(value, arguments={"prompt": self._mask(prompt)}, result=None, is_settled=True)
        else:
            return NotImplemented
        return value.__reduce__()

    def _mask(self, text: str | None) -> str | None:
        return text if not text or is_fingerprint(text) else self._fingerprint(text)

    def _earlier(self, session: Session) -> Earlier:
        earlier, turns = session.earlier, session.threads[0].turns
        extents = [*earlier.extent, *(time_ns for turn in turns[:-1] for time_ns in turn.extent())]
        spawning = [tool for turn in turns for tool in turn.tools if tool.name in SPAWNING_TOOLS]
        return Earlier(
            (min(extents), max(extents)) if extents else (),
            count_calls(session) - 1,
            requests([*earlier.requests, *turns[:-1]])[:1],
            earlier.spawning + spawning,
            *summarize_files(session, self._fingerprint),
        )


class _Unpickler(pickle.Unpickler):
    """Makes only the readers' own objects, so that a store from elsewhere cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _CLASSES:
            raise pickle.UnpicklingError(name)
        return super().find_class(module, name)


_OWN_CLASSES = {
    "session": "Session Thread Turn Response ToolCall Fault Earlier",
    "settled": "RecentIds",
    "claude_lines": "Transcript",
    "claude_responses": "Responses AnswerLine",
    "codex_lines": "Rollout _Usage",
    "codex_history": "History",
}
_CLASSES = {(f"{__package__}.{module}", name) for module, names in _OWN_CLASSES.items() for name in names.split()}
_CLASSES |= {("builtins", "str"), ("msgspec", "Raw"), ("spanbook.model.records", "Event")}
