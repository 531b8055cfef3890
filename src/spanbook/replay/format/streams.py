"""Placeholders in a stream. An address may be split over chunks, and over the events that they carry."""

import base64
import codecs
import copy
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

from spanbook.model.values import as_structure
from spanbook.privacy.placeholders import PLACEHOLDER, Placeholders, respell
from spanbook.replay.format.deltas import shared_ends

# The keys under which models send text a few characters at a time.
_DELTA_KEYS = frozenset(
    ("content", "text", "delta", "arguments", "partial_json", "input", "thinking", "reasoning", "reasoning_content")
) | {"refusal", "response", "transcript", "completion"}
# The keys that tell one stream of text from another in the same response.
_CHANNEL_KEYS = ("type", "index", "output_index", "content_index", "summary_index", "contentBlockIndex")
_LINES = re.compile(r"[^\n]*\n|[^\n]+")
_DATA_LINE = re.compile(r"(data: ?)?(.*?)(\r?\n?)", re.DOTALL)


def mask_pieces(pieces: list[str], placeholders: Placeholders) -> list[str]:
    """Mask the text that the pieces make together, and cut it in the same places."""
    whole = "".join(pieces)
    return _recut(pieces, [whole], [placeholders.mask(whole)])


def mask_body(content_type: str, chunks: list[bytes], placeholders: Placeholders) -> list[Any]:
    """Mask a body's chunks, and return each as text, or else as `{"base64": ...}`."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        pieces = [decoder.decode(chunk) for chunk in chunks]
    except UnicodeDecodeError:
        pieces = [chunk.decode("latin-1") for chunk in chunks]
        old, new = ["".join(pieces)], [_mask_binary(b"".join(chunks), content_type, placeholders).decode("latin-1")]
        return [as_part(piece.encode("latin-1")) for piece in _recut(pieces, old, new)]
    whole = "".join(pieces)
    if re.search(r"event-stream|ndjson|stream\+json", content_type) or whole.startswith(("data:", "event:")):
        # Not `findall`, during which no other thread runs.
        old = [line[0] for line in _LINES.finditer(whole)]
        new = _mask_lines(old, placeholders)
    else:
        old, new = [whole], [placeholders.mask(whole)]
    return [as_part(chunk) for chunk in chunks] if old == new else _recut(pieces, old, new)


def _mask_binary(data: bytes, content_type: str, placeholders: Placeholders) -> bytes:
    if charset := re.search(r"charset=\"?([\w-]+)", content_type):
        try:
            return str(placeholders.mask(data.decode(charset[1]))).encode(charset[1])
        except (LookupError, UnicodeError):
            pass
    return placeholders.mask_bytes(data)


def as_part(chunk: bytes) -> Any:
    try:
        return chunk.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(chunk).decode()}


def _mask_lines(lines: list[str], placeholders: Placeholders) -> list[str]:
    """Mask the lines of a stream as events. Plain `data:` text is joined with the next, and other lines stand alone."""
    split = [match.groups("") for line in lines if (match := _DATA_LINE.fullmatch(line))]
    structures = [as_structure(text) for _, text, _ in split]
    events = [
        event if event is not text else {"text": text} if field else [text]
        for event, (field, text, _) in zip(structures, split, strict=True)
    ]
    masked = []
    for (field, text, end), old, new in zip(split, structures, mask_events(events, placeholders), strict=True):
        masked.append(field + (respell(text, old, new) if old is not text else new["text" if field else 0]) + end)
    return masked


def mask_events(events: list[Any], placeholders: Placeholders) -> list[Any]:
    """Mask a stream's events. The strings at one place in successive events are also masked as one text."""
    slots: dict[tuple[Any, ...], list[tuple[int, tuple[Any, ...], str]]] = defaultdict(list)
    for number, event in enumerate(events):
        for channel, path, text in _strings(event, (), ()):
            slots[channel].append((number, path, text))
    joined, copied = list(events), set()
    for channel, found in slots.items():
        pieces = [text for _, _, text in found]
        if channel[-1] not in _DELTA_KEYS:
            if len(set(pieces)) == 1:
                continue
            # These may be whole values, which would run into each other. Only what is left is joined.
            pieces = placeholders.mask(pieces)
        for (number, path, text), piece in zip(found, mask_pieces(pieces, placeholders), strict=True):
            if piece != text:
                if number not in copied:
                    copied.add(number)
                    joined[number] = copy.deepcopy(events[number])
                holder = joined[number]
                for step in path[:-1]:
                    holder = holder[step]
                holder[path[-1]] = piece
    return [placeholders.mask(event) for event in joined]


def _strings(value: Any, channel: tuple[Any, ...], path: tuple[Any, ...]) -> Iterator[tuple[Any, Any, str]]:
    """Each string under a key: the channel that it may continue, and its path."""
    if len(path) > 16:
        return
    if type(value) is dict:
        channel += tuple(str(value[key]) for key in _CHANNEL_KEYS if key in value)
        for key, item in value.items():
            if type(item) is str:
                yield (*channel, key), (*path, key), item
            elif item:
                yield from _strings(item, (*channel, key), (*path, key))
    elif type(value) is list:
        for number, item in enumerate(value):
            yield from _strings(item, channel, (*path, number))


def _recut(pieces: list[str], old: list[str], new: list[str]) -> list[str]:
    """Cut the new lines where the pieces cut the old ones, but never inside a placeholder."""
    if old == new:
        return pieces
    whole = "".join(new)
    old_starts, new_starts = ([0, *accumulate(map(len, lines))] for lines in (old, new))
    holes = [match.span() for match in PLACEHOLDER.finditer(whole)]
    ends: dict[int, tuple[int, int]] = {}
    cuts = [0]
    for cut in accumulate(map(len, pieces[:-1])):
        line = min(bisect_right(old_starts, cut), len(old)) - 1
        if line not in ends:
            ends[line] = shared_ends(old[line], new[line])
        (start, end), within = ends[line], cut - old_starts[line]
        old_middle, new_middle = len(old[line]) - start - end, len(new[line]) - start - end
        if within >= start + old_middle and within > start:
            within += new_middle - old_middle
        elif within > start:
            within = start + (within - start) * new_middle // old_middle
        cut = new_starts[line] + within
        if (before := bisect_right(holes, (cut, 0))) and holes[before - 1][1] > cut:
            cut = holes[before - 1][1]
        cuts.append(max(cut, cuts[-1]))
    return [whole[start:end] for start, end in pairwise([*cuts, len(whole)])]
