"""The arguments that say what a tool call did, in a form that is equal for two calls that did the same."""

import re
from typing import Any

import msgspec

from spanbook.model.values import as_structure

# In the attribute, an argument is a hash of its name and one of its value, each of four letters.
NAME_LETTERS, ARGUMENT_LETTERS = 4, 8
# Stands for the hashes of a call that has arguments, none of which say what it did.
ONLY_TEXT = "none"

_MOST_ARGUMENTS = 64
_DEEPEST = 8
# Text with this many plain words is a sentence. A choice such as "no longer needed", a name or an address has fewer.
_SENTENCE_WORDS = 4
_LONGEST_VALUE = 200
# The same for scripts that put no space between words.
_LONGEST_UNSPACED = 40
_REMARK = re.compile(
    r"(?i)(note|comment|memo|remark|summary|message|description|thought|explanation|rationale|text|body)s?$"
)
# Under these names, even a single word is the model's own.
_SHORT_REMARK = re.compile(r"(?i)(note|comment|memo|remark)s?")
_NEW_EACH_TIME = frozenset({"idempotency_key", "idempotencyKey", "nonce", "timestamp"})
_encode = msgspec.json.Encoder(order="sorted").encode


def identifying_arguments(arguments: Any) -> dict[str, Any]:
    """Return plain arguments by their dotted names, in order, without free text, empty values or the order of lists."""
    found: dict[str, Any] = {}
    value = _normal("", arguments, 0)
    _flatten(value if type(value) is dict else {"": value}, "", found)
    names = sorted(found)
    if len(names) > _MOST_ARGUMENTS:
        return {"": found}
    return {name: found[name] for name in names}


def _flatten(arguments: dict[str, Any], prefix: str, found: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if type(value) is dict:
            _flatten(value, f"{prefix}{name}.", found)
        elif value is not None:
            found[prefix + name] = value


def _normal(name: str, value: Any, depth: int) -> Any:
    """Return a value's normal form, or None if it says nothing."""
    if type(value) is str:
        value = as_structure(value)
    if type(value) is str:
        text = value.strip()
        return None if not text or _is_free_text(name, text) else text
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if depth < _DEEPEST and type(value) is dict:
        items = ((key, _normal(key, item, depth + 1)) for key, item in value.items() if key not in _NEW_EACH_TIME)
        return {key: item for key, item in items if item is not None} or None
    if depth < _DEEPEST and type(value) is list:
        members = (_normal(name, item, depth + 1) for item in value)
        return sorted((each for each in members if each is not None), key=_encode) or None
    return value


def _is_free_text(name: str, text: str) -> bool:
    if " " not in text:
        is_word = text.isalpha() and _SHORT_REMARK.fullmatch(name) is not None
        return is_word or (len(text) > _LONGEST_UNSPACED and not text.isascii())
    if len(text) > _LONGEST_VALUE or _REMARK.search(name):
        return True
    return sum(word.islower() and word.rstrip(".,!?").isalpha() for word in text.split()) >= _SENTENCE_WORDS
