"""Scrubbing for recordings: each secret or identity becomes a placeholder, numbered by first appearance.

A placeholder depends on no key, and to every other scrubber it is a marker, to be left alone.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any

from spanbook.model.values import as_structure, decode_json
from spanbook.privacy.keys import Hasher
from spanbook.privacy.rules import Rule
from spanbook.privacy.scrub import MAX_DEPTH, Scrubber, holds_nothing, repeats_a_key

PLACEHOLDER = re.compile(r"(\[redacted:[a-z0-9_]{1,30}_\d{1,9}\])")
# The key that names a recorded object's type, which is never a secret.
TYPE_KEY = "$"

_UNCUT = 2**62
# These bound a long-lived process's memory. A value that was forgotten gets a new number.
_REMEMBERED_VALUES = 100_000
_REMEMBERED_CHARACTERS = 16_000_000
_FOLLOWED_VALUES = 64
# Rules that know a secret only by what stands around it.
_BY_CONTEXT = ("credential", "bearer_token", "url_credentials")
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "object", "array")
_SCHEMA_VALUES = ("default", "const", "enum", "examples")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_PRINTABLE = re.compile(rb"[\t\n\r -~]{12,}")


def kind_of(placeholder: str) -> str:
    return placeholder.removeprefix("[redacted:").rpartition("_")[0]


class Placeholders(Scrubber):
    def __init__(self, custom_rules: Mapping[str, str], secrets: Iterable[str] = ()) -> None:
        """Make a scrubber that also replaces each of `secrets` wherever it turns up."""
        super().__init__(Hasher(""), {})
        # Each value that was found, and its placeholder.
        self.found: dict[str, str] = {}
        self._numbers = count(1)
        self._followed: tuple[str, ...] = ()
        self._given = tuple(secrets)
        self.use_rules(custom_rules)

    def use_rules(self, custom_rules: Mapping[str, str]) -> None:
        self._custom: list[Any] = [
            (partial(self._custom_placeholder, name), re.compile(pattern)) for name, pattern in custom_rules.items()
        ]
        self._unchanged.clear()
        self._forget_masked()

    def mask(self, value: Any) -> Any:
        """Replace the secrets and identities in plain data with placeholders, and cut nothing."""
        return self.value(value, _UNCUT)

    def mask_bytes(self, data: bytes) -> bytes:
        """Mask binary data. Only its stretches of ASCII can be read."""
        return _PRINTABLE.sub(lambda run: self.text(run[0].decode(), _UNCUT).encode(), data)

    def follow(self, secret: str) -> None:
        """Replace this value wherever it turns up later, even without the context that showed it to be a secret."""
        # A short value or a plain word would also be found where it is no secret.
        if len(secret) >= (16 if secret.strip().isalpha() else 7) and secret not in self._followed:
            self._followed = (*self._followed[1 - _FOLLOWED_VALUES :], secret)
            # Text that held it without its context was remembered as harmless.
            self._forget_masked()

    def text(self, text: str, max_bytes: int) -> str:
        for secret in self._given + self._followed:
            if secret in text:
                parts = PLACEHOLDER.split(text)
                parts[::2] = [part.replace(secret, self._placeholder("secret", secret)) for part in parts[::2]]
                text = "".join(parts)
        # The program must get its NULs back, which a table could not hold.
        return "\0".join([Scrubber.text(self, part, _UNCUT) for part in text.split("\0")])

    def value(self, value: Any, max_bytes: int, depth: int = 0) -> Any:
        if type(value) is dict and "logprob" in value and "bytes" in value:
            value = value | {"bytes": None}  # they spell the answer once more, as numbers
        return super().value(value, max_bytes, depth)

    def by_key(self, rule: str, value: Any, depth: int = 0) -> Any:
        """Mask a value whose key says that it is private. Its shape is kept, since a replayed program will use it."""
        if holds_nothing(value):
            return value
        if isinstance(value, dict | list) and depth < MAX_DEPTH:
            if isinstance(value, list):
                return [self.by_key(rule, item, depth + 1) for item in value]
            # The schema of a tool's `password` argument is no password.
            is_schema = value.get("type") in _SCHEMA_TYPES or "anyOf" in value or "$ref" in value
            return {
                self.text(key, _UNCUT): self.mask(item)
                if key == TYPE_KEY or (is_schema and key not in (*_SCHEMA_VALUES, "value"))
                else self.by_key(rule, item, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, str) and PLACEHOLDER.fullmatch(value):
            return value
        placeholder = self._placeholder("number" if isinstance(value, int | float) else rule, str(value))
        self.follow(str(value))
        return placeholder

    def _string(self, text: str, max_bytes: int, depth: int) -> str:
        # Each request repeats the conversation so far.
        if (masked := self._masked.get(text)) is None:
            structure = as_structure(text)
            if structure is text:
                masked = self.text(text, _UNCUT)
            else:
                masked_structure = self.value(structure, _UNCUT, depth + 1)
                masked = respell(text, structure, masked_structure)
                if repeats_a_key(masked, masked_structure):
                    masked = self.text(masked, _UNCUT)
            self._masked_characters += len(text) + 64
            if self._masked_characters > _REMEMBERED_CHARACTERS:
                self._forget_masked()
            self._masked[text] = masked
        return masked

    def _forget_masked(self) -> None:
        self._masked: dict[str, str] = {}
        self._masked_characters = 0

    def _replacement(self, rule: Rule, found: str) -> str:
        return found if super()._replacement(rule, found) == found else self._placeholder(rule.name, found)

    def _custom_placeholder(self, name: str, match: re.Match[str]) -> str:
        return self._placeholder(name[:30], match[0])

    def _placeholder(self, kind: str, value: str) -> str:
        if (placeholder := self.found.get(value)) is None:
            if len(self.found) >= _REMEMBERED_VALUES:
                self.found = {}
            placeholder = self.found.setdefault(value, f"[redacted:{kind}_{next(self._numbers)}]")
            if kind in _BY_CONTEXT:
                self.follow(value)
        return placeholder


def respell(text: str, old: Any, new: Any) -> str:
    """Rewrite JSON text that holds `old` so that it holds `new`, keeping its layout if only strings changed."""
    if old == new:
        return text
    changes = dict(_changed_strings(old, new))

    def replace(token: re.Match[str]) -> str:
        changed = changes.get(decode_json(token[0]))
        return token[0] if changed is None else json.dumps(changed, ensure_ascii=token[0].isascii())

    respelled = _JSON_STRING.sub(replace, text)
    return respelled if as_structure(respelled) == new else json.dumps(new, ensure_ascii=False)


def _changed_strings(old: Any, new: Any) -> Iterator[tuple[str, str]]:
    if old == new:
        return
    if isinstance(old, str) and isinstance(new, str):
        yield old, new
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from _changed_strings([*old, *old.values()], [*new, *new.values()])
    elif isinstance(old, list) and isinstance(new, list):
        for before, after in zip(old, new, strict=False):
            yield from _changed_strings(before, after)
