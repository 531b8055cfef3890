"""Where a live request departs from the recorded one, for a person to read."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from spanbook.content.deltas import shared_ends
from spanbook.model.wording import shortened
from spanbook.privacy.placeholders import Placeholders
from spanbook.replay.bindings import Bindings
from spanbook.replay.report import Difference

_MOST = 5
_CONTEXT = 40
_LONGEST = 400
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
        # After an insertion or a removal, the items that moved along have not changed.
        same_end = 0
        while same_end < min(len(old), len(new)) and bindings.fills(old[-1 - same_end], new[-1 - same_end]):
            same_end += 1
        before, after = old[: len(old) - same_end], new[: len(new) - same_end]
        for index in range(max(len(before), len(after))):
            item, shown = (after[index], masked[index]) if index < len(after) else (_ABSENT, _ABSENT)
            was = before[index] if index < len(before) else _ABSENT
            yield from _differing(f"{path}[{index}]", was, item, shown, bindings)
    else:
        yield path, old, masked


def _text(value: Any) -> str | None:
    if value is _ABSENT:
        return None
    # The two sides number their placeholders apart.
    return re.sub(r"(\[redacted:\w+?)_\d+\]", r"\1]", msgspec.json.encode(value).decode())


def _around(text: str, same_start: int, same_end: int) -> str:
    start, end = max(0, same_start - _CONTEXT), len(text) - max(0, same_end - _CONTEXT)
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
