"""Which live value each placeholder stands for. A recorded request is a template that the live one must fill."""

import json
import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from spanbook.model.values import as_structure, storable
from spanbook.privacy.placeholders import PLACEHOLDER, Placeholders, kind_of, respell
from spanbook.privacy.scrub import CUT_MARK

# In JSON text, a number's placeholder has quotes that the number had not.
_IN_JSON = re.compile(rf'(\\*")(\[redacted:number_\d{{1,9}}\])\1|{PLACEHOLDER.pattern}')
_FIRST_NUMBER = 777_070_000
_DUMMY_VALUE = re.compile(rf"({PLACEHOLDER.pattern[1:-1]}|77707\d{{4}})")
_ANY_DUMMY_VALUE = re.compile(rf"{PLACEHOLDER.pattern}|\b77707\d{{4}}\b|(@|%40)redacted\.example\.com")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_OPENS_A_VALUE = re.compile(r"""(?i)(?:["']|(?:authorization|cookie)["']?\s*[:=]\s*)$""")


def dummy_value(placeholder: str) -> str:
    """Make up a value for a placeholder that the program has never filled. An address still looks like one."""
    kind, number = kind_of(placeholder), placeholder[:-1].rpartition("_")[2]
    if kind == "email":
        return f"person{number}@redacted.example.com"
    return str(_FIRST_NUMBER + int(number)) if kind == "number" else placeholder


def holds_dummy_value(request: Any) -> bool:
    return _ANY_DUMMY_VALUE.search(repr(request)) is not None


class Bindings:
    def __init__(self, custom_rules: Mapping[str, str]) -> None:
        self.rules = custom_rules
        self._live: dict[str, str] = {}
        # Texts that were found to fill their templates. Each request repeats the conversation so far.
        self._filled: set[tuple[str, str]] = set()

    def bind(self, recorded: Any, live: Any) -> bool:
        """Match a live request to the recorded one, and only if it fits remember the placeholders' values."""
        attempt = _Attempt(self._live, self._filled, self.rules)
        if not attempt.fills(recorded, live):
            return False
        self._live |= attempt.bound
        self._filled |= attempt.filled
        return True

    def bind_parts(self, recorded: Any, live: Any) -> None:
        """Remember the placeholders' values from whichever parts of a request still fit."""
        if self.bind(recorded, live):
            return
        if isinstance(recorded, dict) and isinstance(live, dict):
            for key in filter(live.__contains__, recorded):
                self.bind_parts(recorded[key], live[key])
        elif isinstance(recorded, list) and isinstance(live, list):
            # From the end, since a system message may have been added or removed.
            for old, new in zip(reversed(recorded), reversed(live), strict=False):
                self.bind_parts(old, new)

    def fills(self, recorded: Any, live: Any) -> bool:
        return _Attempt(self._live, self._filled, self.rules).fills(recorded, live)

    def restore(self, value: Any) -> Any:
        """Fill the placeholders in recorded data with the values that the program is to get."""
        if isinstance(value, list):
            return [self.restore(item) for item in value]
        if isinstance(value, dict):
            return {str(self.restore(key)): self.restore(item) for key, item in value.items()}
        if not isinstance(value, str) or "[redacted:" not in value:
            return value
        if (structure := as_structure(value)) is not value:
            return respell(value, structure, self.restore(structure))
        restored = PLACEHOLDER.sub(lambda match: self._value(match[0]), value)
        is_number = PLACEHOLDER.fullmatch(value) and kind_of(value) == "number" and _NUMBER.fullmatch(restored)
        return json.loads(restored) if is_number else restored

    def restore_chunk(self, text: str, is_json: bool) -> str:
        def replace(match: re.Match[str]) -> str:
            value = self._value(match[2] or match[3])
            return json.dumps(value, ensure_ascii=False)[1:-1] if is_json else value

        return _IN_JSON.sub(replace, text) if "[redacted:" in text else text

    def _value(self, placeholder: str) -> str:
        return self._live.get(placeholder) or dummy_value(placeholder)


class _Attempt:
    """One try at matching. What it binds is kept apart, and is remembered only if the whole request fits."""

    def __init__(self, known: dict[str, str], known_filled: set[tuple[str, str]], rules: Mapping[str, str]) -> None:
        self._known, self._known_filled, self._rules = known, known_filled, rules
        self.bound: dict[str, str] = {}
        self.filled: set[tuple[str, str]] = set()

    def fills(self, recorded: Any, live: Any) -> bool:
        if recorded in (live, CUT_MARK):
            return True
        if isinstance(recorded, list):
            return isinstance(live, list) and len(live) == len(recorded) and all(map(self.fills, recorded, live))
        if isinstance(recorded, dict):
            if not isinstance(live, dict) or len(live) != len(recorded):
                return False
            if live.keys() == recorded.keys():
                return all(self.fills(item, live[key]) for key, item in recorded.items())
            return self.fills([*recorded, *recorded.values()], [*live, *live.values()])
        if not isinstance(recorded, str) or not isinstance(live, str | int | float):
            return False
        if (pair := (recorded, str(live))) in self._known_filled:
            return True
        if fills := self._fills_text(*pair):
            self.filled.add(pair)
        return fills

    def _fills_text(self, recorded: str, live: str) -> bool:
        if storable(recorded) == storable(live):
            return True
        if "[redacted:" in recorded:
            structure = as_structure(recorded)
            if structure is not recorded:
                return self.fills(structure, as_structure(live))
            if self._fills_holes(recorded, live):
                return True
        known = PLACEHOLDER.sub(lambda match: self._known.get(match[0]) or dummy_value(match[0]), recorded)
        return _fits_around(_DUMMY_VALUE.split(live)[::2], known)

    def _fills_holes(self, recorded: str, live: str) -> bool:
        """Whether the live text is the recorded one with a value in place of each placeholder."""
        first, *rest = PLACEHOLDER.split(recorded)
        if not live.startswith(first):
            return False
        position = len(first)
        found: list[str] | None = None
        for placeholder, after, following in zip_longest(rest[::2], rest[1::2], rest[2::2], fillvalue=""):
            known = self.bound.get(placeholder) or self._known.get(placeholder)
            options = [*filter(None, [known]), dummy_value(placeholder)]
            value = next((each for each in options if live.startswith(each + after, position)), None)
            if value is None and known is None:
                if found is None:
                    finder = Placeholders(self._rules)
                    finder.mask(live)
                    found = sorted(finder.found, key=len, reverse=True)
                # A secret that holds an earlier one is recorded as two placeholders with nothing between them.
                until = after or self.bound.get(following) or self._known.get(following, "")
                value = self._new_value(placeholder, live, position, until, found, is_whole=placeholder == recorded)
                if value:
                    self.bound[placeholder] = value
            if not value:
                return False
            position += len(value) + len(after)
        return position == len(live)

    def _new_value(
        self, placeholder: str, live: str, position: int, after: str, found: list[str], *, is_whole: bool
    ) -> str | None:
        """Find the value that an unbound placeholder has at a position. `found` is what the rules see in the text."""
        value = next((each for each in found if live.startswith(each + after, position)), None)
        # A key, or a rule that this version or store lacks, may have given it away.
        between = live[position : live.find(after, position + 1)] if after else live[position:]
        words = len(between.split()) if live.startswith(between + after, position) else 0
        if kind_of(placeholder) == "email":
            value = value or (between if words == 1 else None)
            # Two people must stay two people.
            is_taken = value in self._known.values() or value in self.bound.values()
            return None if value is None or is_taken or not re.search("@|%40", value) else value
        if value is not None or is_whole:
            return value or live
        # One word cannot hide a change to the text around it, and nor can the value of a header or a quoted string.
        is_delimited = kind_of(placeholder) == "credential" and _OPENS_A_VALUE.search(live[:position][-32:])
        return between if words == 1 or (words and is_delimited and not re.search("[\"'\n]", between)) else None


def _fits_around(literals: list[str], recorded: str) -> bool:
    """Whether text matches the recording but for dummy values, where the real word was too short to follow."""
    if len(literals) == 1 or not recorded.startswith(literals[0]):
        return False
    position = len(literals[0])
    for literal in literals[1:]:
        end = recorded.find(literal, position + 1) if literal else len(recorded)
        if end < 0 or len(recorded[position:end].split()) != 1:
            return False
        position = end + len(literal)
    return position == len(recorded)
