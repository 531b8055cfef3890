"""Which lines of a Codex log are its parent's history. Forks and sub-agents copy that under new times."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from glob import escape, glob
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from spanbook.ingest.coding_agents.lines import decode, numbered_lines
from spanbook.ingest.coding_agents.session import Place
from spanbook.model.records import SECOND
from spanbook.model.values import as_count, as_text

_IN_FOLDER = re.compile(r"[/\\](?:sessions[/\\]\d{4}[/\\]\d\d[/\\]\d\d|archived_sessions)[/\\][^/\\]+$")
_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
# The history is copied in one burst, and a model seldom answers this soon after it.
_GAP_NS = SECOND // 4


class _Totals(Struct, gc=False):
    total_token_usage: dict[str, Any]


class _Count(Struct, gc=False):
    info: _Totals


class _CountLine(Struct, gc=False):
    timestamp: datetime
    payload: _Count


_COUNT_LINE = Decoder(_CountLine)


class History:
    """Tells a thread's copied lines from its own.

    It goes by the best evidence there is: a stated ordinal, the age of turns, the parent's totals, or the burst.
    """

    def __init__(self, thread_id: str) -> None:
        self.is_copied = self.is_fork = False
        self.own_from_ordinal = self.created_ns = 0
        self._thread_id = thread_id
        self._parent_id = self._path = ""
        self._previous_ns = 0
        self._turns_are_dated = False

    @property
    def needs_parent(self) -> bool:
        """Whether what was read depends on the parent's log, which can come and go."""
        return "_last_inherited_line" in vars(self)

    def see_session(self, about: dict[str, Any], now: int, place: Place) -> None:
        if self.created_ns:
            self.is_copied = about.get("id") != self._thread_id and not self.own_from_ordinal
            parent = about.get("id") if self.is_copied else None
        else:
            self.created_ns, self._path, parent = now, place[0], about.get("forked_from_id")
            self.own_from_ordinal = as_count(about.get("subagent_history_start_ordinal")) or 0
            self.is_copied = bool(parent) and not (self.own_from_ordinal or about.get("history_base"))
        self._parent_id = self._parent_id or as_text(parent) or ""
        self.is_fork = bool(self._parent_id)

    def see_line(self, now: int, place: Place) -> None:
        if self.is_copied and not self._turns_are_dated and now - self._previous_ns >= _GAP_NS:
            self.is_copied = place[1] <= self._last_inherited_line
        self._previous_ns = now

    def see_turn(self, turn_id: Any, started_at: Any, place: Place) -> None:
        """Note the start of a turn, or a prompt, which has neither an id nor a time."""
        if not self.is_fork or self.own_from_ordinal:
            return
        if _TIME_ORDERED_ID.match(str(turn_id)) and _TIME_ORDERED_ID.match(self._thread_id):
            self.is_copied = self._turns_are_dated = turn_id[:13] < self._thread_id[:13]
        elif started := as_count(started_at):
            self.is_copied = self._turns_are_dated = started < self.created_ns // SECOND - 1
        elif self.is_copied and not self._turns_are_dated and self._last_inherited_line:
            self.is_copied = place[1] <= self._last_inherited_line

    @cached_property
    def _last_inherited_line(self) -> int:
        """Where the last total that the parent had before the fork first appears. 0 if its log is gone."""
        paths = [path for pattern in rollouts_beside(self._path, self._parent_id) for path in glob(pattern)]
        inherited = {total for path in paths for _, time_ns, total in _totals(path) if time_ns <= self.created_ns}
        last, previous = 0, None
        for number, _, total in _totals(self._path) if inherited else ():
            if total not in inherited:
                break
            last, previous = last if total == previous else number, total
        return last


def rollouts_beside(path: str, thread_id: str = "") -> list[str]:
    """Patterns for the logs that are kept with this one: all of them, or one thread's."""
    name = f"rollout-*{escape(thread_id)}.jsonl*"
    if inside := _IN_FOLDER.search(path):
        root = escape(path[: inside.start()])
        return [os.path.join(root, "sessions", "*", "*", "*", name), os.path.join(root, "archived_sessions", name)]
    return [os.path.join(escape(os.path.dirname(path)), name)]


def _totals(path: str) -> Iterator[tuple[int, float, str]]:
    """The line, time and value of each running total. Damage is reported when the log itself is read."""
    with suppress(OSError):
        for number, text in numbered_lines(path):
            with suppress(ValueError):
                if b'"total_token_usage"' in text:
                    line = decode(text, _COUNT_LINE)
                    total = line.payload.info.total_token_usage
                    counts = f"{total.get('input_tokens')} {total.get('output_tokens')}"
                    yield number, line.timestamp.timestamp() * SECOND, counts
