"""Where a live request departs from the recorded one, for a person to read."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise, zip_longest
from typing import Any

import msgspec

from spanbook.analysis.subsequence import heaviest_in_order
from spanbook.model.wording import shortened
from spanbook.privacy.placeholders import Placeholders
from spanbook.replay.format.deltas import shared_ends
from spanbook.replay.playback.bindings import Bindings
from spanbook.replay.playback.report import Difference

_MOST = 5
_CONTEXT = 40
_LONGEST = 400
# The items of a list after these are compared by position.
_MOST_ALIGNED = 2000
_ABSENT = object()


def find_differences(recorded: Any, live: Any, bindings: Bindings) -> list[Difference]:
    # The whole is scrubbed first, since a secret may be known only by its key.
    masked = Placeholders(bindings.rules).mask(live)
    found = []
    for path, old, new in islice(_differing("", recorded, live, masked, bindings), _MOST):
        before, after = _text(old), _text(new)
        if before is not None and before == after:
            after += "  (another value than the one that this stood for earlier)"
        elif before is not None and after is not None:
            start, end = shared_ends(before, after)
            before, after = _around(before, start, end), _around(after, start, end)
        before, after = (text and shortened(text, _LONGEST) for text in (before, after))
        found.append(Difference(path.removeprefix("."), before, after))
    return found


def _differing(path: str, old: Any, new: Any, masked: Any, bindings: Bindings) -> Iterator[tuple[str, Any, Any]]:
    if bindings.fills(old, new):
        return
    if type(old) is type(new) is type(masked) is dict and len(new) == len(masked):
        yield from ((f"{path}.{key}", old[key], _ABSENT) for key in old if key not in new)
        for (key, item), (shown_key, shown) in zip(new.items(), masked.items(), strict=True):
            yield from _differing(f"{path}.{shown_key}", old.get(key, _ABSENT), item, shown, bindings)
    elif type(old) is type(new) is type(masked) is list:
        for was, now in _aligned(old, new, masked, bindings):
            item, shown = (_ABSENT, _ABSENT) if now is None else (new[now], masked[now])
            recorded = _ABSENT if was is None else old[was]
            yield from _differing(f"{path}[{was if now is None else now}]", recorded, item, shown, bindings)
    else:
        yield path, old, masked


def _aligned(
    old: list[Any], new: list[Any], masked: list[Any], bindings: Bindings
) -> Iterator[tuple[int | None, int | None]]:
    """The positions to compare. After an insertion or a removal, the items that moved along have not changed."""
    old_end, new_end = len(old), len(new)
    while old_end and new_end and bindings.fills(old[old_end - 1], new[new_end - 1]):
        old_end, new_end = old_end - 1, new_end - 1
    before, after = (
        list(map(_text, items[: min(end, _MOST_ALIGNED)])) for items, end in ((old, old_end), (masked, new_end))
    )
    same = sorted(heaviest_in_order(before, after, lambda was, now: float(before[was] == after[now])))
    for (old_from, new_from), (old_to, new_to) in pairwise([(-1, -1), *same, (old_end, new_end)]):
        if old_from >= 0:
            yield old_from, new_from
        yield from zip_longest(range(old_from + 1, old_to), range(new_from + 1, new_to))


def _text(value: Any) -> str | None:
    if value is _ABSENT:
        return None
    # The two sides number their placeholders apart.
    return re.sub(r"(\[redacted:\w+?)_\d+\]", r"\1]", msgspec.json.encode(value).decode())


def _around(text: str, same_start: int, same_end: int) -> str:
    """Cut a text to the part that differs, with a little on each side."""
    start, end = max(0, same_start - _CONTEXT), len(text) - max(0, same_end - _CONTEXT)
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
