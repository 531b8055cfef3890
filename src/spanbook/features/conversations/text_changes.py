"""What two runs said differently, with the changed words marked."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal

from msgspec import Struct

from spanbook.analysis.subsequence import heaviest_in_order
from spanbook.features.conversations.reading import RunText
from spanbook.features.shared import formatting
from spanbook.model import attrs
from spanbook.model.messages import Chain
from spanbook.model.values import as_structure

State = Literal["same", "removed", "added"]
Words = tuple[State, str]

_CLAUSE = re.compile(r"[^\n.,;:!?。，；]*[\n.,;:!?。，；]*\s*")  # noqa: RUF001
# Chinese, Japanese and Thai have no spaces, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\s+|.", re.DOTALL)
# Past this many words in a text's changed clauses, those are marked whole, which bounds the time.
_MOST_WORDS = 8000
_FIELDS = {"system": "system prompt", "user": "prompt", "assistant": "answer", "tool": "result"}


class TextChange(Struct):
    # Where in the runs it is, or "" for their request and answer.
    path: str
    field: str
    before: str
    after: str
    # Both texts in one, as pairs of a state and a stretch of text.
    words: list[Words]


def text_change(path: str, field: str, before: str, after: str) -> TextChange:
    """Align two texts by clauses, and then the clauses that changed by words."""
    pieces: list[Words] = []
    room = _MOST_WORDS
    for old, new, same in _aligned(_CLAUSE.findall(before), _CLAUSE.findall(after)):
        old_words, new_words = _WORD.findall(old), _WORD.findall(new)
        is_affordable = (size := len(old_words) + len(new_words)) <= room
        if is_affordable:
            room -= size
        for removed, added, kept in _aligned(old_words, new_words) if is_affordable else [(old, new, "")]:
            pieces += [("removed", removed), ("added", added), ("same", kept)]
        pieces.append(("same", same))
    return TextChange(path, field, before, after, list(_joined(pieces)))


def _aligned(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Yield what was removed and what was added before each item that both have, and that item."""
    # White space weighs little, or it would pair words that have nothing else in common.
    pairs = heaviest_in_order(old, new, lambda a, b: len(old[a].strip()) + 0.1 if old[a] == new[b] else 0)
    for (old_from, new_from), (old_to, new_to) in pairwise([(-1, -1), *sorted(pairs), (len(old), len(new))]):
        same = old[old_to] if old_to < len(old) else ""
        yield "".join(old[old_from + 1 : old_to]), "".join(new[new_from + 1 : new_to]), same


def _joined(pieces: list[Words]) -> Iterator[Words]:
    """Join neighbours, and changes with only a space between, so that a rewritten phrase is one mark."""
    stretches = [
        (is_same, list(stretch))
        for is_same, stretch in groupby((each for each in pieces if each[1]), lambda each: each[0] == "same")
    ]
    before, after = list[str](), list[str]()
    for number, (is_same, stretch) in enumerate(stretches, 1):
        text = "".join(text for _, text in stretch)
        if is_same and not (text == " " and 1 < number < len(stretches)):
            yield from _change(before, after)
            yield "same", text
            before, after = [], []
        else:
            before += [text for state, text in stretch if state != "added"]
            after += [text for state, text in stretch if state != "removed"]
    yield from _change(before, after)


def _change(before: list[str], after: list[str]) -> Iterator[Words]:
    if before:
        yield "removed", "".join(before)
    if after:
        yield "added", "".join(after)


def texts_by_span(text: RunText) -> dict[str, dict[str, str]]:
    """What was first said on each span, by the word that a diff has for it."""
    found: dict[str, dict[str, list[str]]] = {}
    for message in text.conversation.messages:
        said = found.setdefault(message.span, {})
        if message.arguments is not None:
            said.setdefault("arguments", []).append(formatting.indented(message.arguments))
        if message.text and not message.is_history:
            shown = formatting.indented(as_structure(message.text))
            said.setdefault(_FIELDS[message.role], []).append(shown)
    offered = {str(call.attributes.get(attrs.TOOL_DEFINITIONS)): call.span.span_id for call in text.run.calls[::-1]}
    for fingerprint in offered.keys() & text.content.keys():
        tools = text.content[fingerprint]
        tools = tools.items() if isinstance(tools, Chain) else as_structure(tools)
        found.setdefault(offered[fingerprint], {})["tools"] = [formatting.indented(tools)]
    return {span: {field: "\n".join(parts) for field, parts in said.items()} for span, said in found.items()}
