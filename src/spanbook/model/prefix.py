"""A short keyed hash of each message of a prompt, which shows where two prompts differ without keeping either.

The attribute is the key's id, a colon, and four letters a message. Letters, so that no scrub rule sees a number in it.
"""

import re
from collections.abc import Iterable

from spanbook.model import attrs
from spanbook.model.records import Attributes

# With more, the attribute would pass the redactor's limit on a value.
MAX_MESSAGES = 1000
_WIDTH = 4
_FORM = f"[a-p]{{{_WIDTH}}}:[a-p]{{0,{MAX_MESSAGES * _WIDTH}}}"
_DIGITS_TO_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def format_prefix(key_id: str, digests: Iterable[str]) -> str:
    return f"{key_id}:{''.join([digest[:_WIDTH] for digest in digests])}".translate(_DIGITS_TO_LETTERS)


def is_prefix(value: object) -> bool:
    """Whether a value has the form that `format_prefix` gives, and so needs no scrubbing."""
    return type(value) is str and re.fullmatch(_FORM, value) is not None


def first_change(before: Attributes, after: Attributes) -> int | None:
    """The number of the first message that `after` does not repeat, 0 if it repeats all, or None if unknown."""
    if (marks := _comparable(before, after)) is None:
        return None
    old, new = marks
    if new.startswith(old):
        return 0
    first = next(at for at in range(0, len(old), _WIDTH) if old[at : at + _WIDTH] != new[at : at + _WIDTH])
    return first // _WIDTH + 1


def continues(before: Attributes, after: Attributes) -> bool | None:
    """Whether a prompt is an earlier one with messages added. None if that cannot be told."""
    if (marks := _comparable(before, after)) is None:
        return None
    old, new = marks
    return new.startswith(old) and (len(new) > len(old) or len(old) == MAX_MESSAGES * _WIDTH)


def _comparable(before: Attributes, after: Attributes) -> tuple[str, str] | None:
    """The hashes of two calls' prompts, if both have them under the same key."""
    old_key, _, old = str(before.get(attrs.PROMPT_PREFIX, "")).partition(":")
    new_key, _, new = str(after.get(attrs.PROMPT_PREFIX, "")).partition(":")
    return (old, new) if old and new and old_key == new_key else None
