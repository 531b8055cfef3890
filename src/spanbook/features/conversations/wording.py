"""How a transcript is folded and worded, for the terminal and the page."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

from spanbook.features.conversations.text_changes import State, TextChange
from spanbook.features.conversations.transcript import MessageEntry, MessageError
from spanbook.features.shared import formatting
from spanbook.model.values import as_structure
from spanbook.model.wording import counted

NO_RESULT = "no result was recorded"
# What is shown of a changed stretch, and of an unchanged one, at each of its ends.
_CHANGED_END, _UNCHANGED_END = 2000, 150
_MOST_STRETCHES = 1000
# In JSON: an escaped backslash, which may stand before a plain `u`, or the escape of a character outside ASCII.
_ESCAPE = re.compile(r"\\\\|\\u(?!00[0-7])(?:d[89ab]..\\u)?....", re.IGNORECASE)


class Fold(Struct):
    """Messages that start closed: a sub-agent's, or those from before the run."""

    kind: Literal["agent", "history"]
    # In order, with those of the folds inside it.
    messages: list[MessageEntry] = []
    items: list["MessageEntry | Fold"] = []

    @property
    def title(self) -> str:
        return "Said before this run" if self.kind == "history" else f"Sub-agent {self.messages[0].agent or ''}".strip()

    @property
    def failures(self) -> int:
        return sum(bool(each.failed or each.errors) for each in self.messages)

    @property
    def findings(self) -> dict[str, str]:
        return {finding.code: finding.severity for each in self.messages for finding in each.findings}


def folded(messages: Sequence[MessageEntry]) -> list[MessageEntry | Fold]:
    """Nest one run's messages. Folds go no deeper than spans are indented."""
    top: list[MessageEntry | Fold] = []
    around: list[tuple[int, str, Fold]] = []
    for message in messages:
        depth = min(message.depth, formatting.MAX_INDENT) + message.is_history
        owner = "" if message.is_history else message.agent_span or "agent"
        while around and (around[-1][0] > depth or (around[-1][0] == depth and around[-1][1] != owner)):
            around.pop()
        if depth > (around[-1][0] if around else 0):
            fold = Fold("history" if message.is_history else "agent")
            (around[-1][2].items if around else top).append(fold)
            around.append((depth, owner, fold))
        (around[-1][2].items if around else top).append(message)
        for *_, fold in around:
            fold.messages.append(message)
    return top


def figures(message: MessageEntry) -> str:
    took = message.duration_ms is not None and formatting.duration(message.duration_ms)
    cost = message.usd is not None and formatting.dollars(message.usd) + (" est." if message.estimated_usd else "")
    return " · ".join(each for each in (message.model, took, cost) if each)


def outcome(message: MessageEntry) -> tuple[str | None, list[MessageError]]:
    """A tool's result or, without one, its own error; and the errors that are left to show below the message."""
    own = [each for each in message.errors if message.text is None and message.tool and each.span == message.span]
    return own[0].text if own else message.text, [each for each in message.errors if each not in own]


def arguments(given: Any) -> Iterator[tuple[str, str]]:
    """Each argument's name and value. Text is not quoted, so that a command or a file keeps its lines."""
    if isinstance(given, dict):
        yield from ((name, _value(value)) for name, value in given.items())
    elif given is not None:
        yield "", _value(given)


def first_lines(text: str, lines: int, characters: int) -> str:
    """The start of a text, or all of it if little more is left."""
    start = "\n".join(text[:characters].split("\n")[:lines])
    is_nearly_all = len(text) - len(start) <= characters // 5 and text.count("\n", len(start)) <= lines // 3
    return text if is_nearly_all else start


def as_json(text: str) -> str | None:
    """Indent text that is a JSON object or array, and unescape its letters. Numbers and repeated keys stay."""
    with suppress(msgspec.DecodeError, RecursionError):
        if as_structure(text) is not text:
            text = _ESCAPE.sub(_as_letter, text)
            indented = msgspec.json.format(text)
            # Deep nesting would be mostly spaces.
            return indented if len(indented) < 8 * len(text) else text
    return None


def _as_letter(escape: re.Match[str]) -> str:
    letter: str = json.loads(f'"{escape[0]}"')
    return letter if letter.isprintable() and not letter.isascii() else escape[0]


def change_title(change: TextChange) -> str:
    return f"{change.path}: {change.field}" if change.path else change.field.capitalize()


def side_of(change: TextChange, side: State) -> Iterator[tuple[str, str]]:
    """One of the two texts, as pairs of a state and a stretch. The middle of a long stretch is `skipped`."""
    for state, text in (each for each in change.words[:_MOST_STRETCHES] if each[0] in (side, "same")):
        end = _UNCHANGED_END if state == "same" else _CHANGED_END
        if len(text) <= 3 * end:
            yield state, text
        else:
            left = counted(len(text) - 2 * end, "unchanged character" if state == "same" else "changed character")
            yield from ((state, text[:end]), ("skipped", f" [… {left} …] "), (state, text[-end:]))
    if change.words[_MOST_STRETCHES:]:
        yield "skipped", " [… the JSON has the rest]"


def _value(value: Any) -> str:
    text = formatting.value(value)
    return text if len(text) <= 60 else as_json(text) or text
