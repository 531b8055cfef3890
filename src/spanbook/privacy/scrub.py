"""Replace secrets with markers and identities with pseudonyms. Scrubbing twice changes nothing."""

import re
from binascii import a2b_base64
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import msgspec

from spanbook.model.values import as_structure, storable
from spanbook.privacy import api_keys
from spanbook.privacy.assignments import is_random_secret
from spanbook.privacy.keys import KEYED_HASH, Hasher, is_fingerprint
from spanbook.privacy.rules import RULES, Rule, key_rule, rule_for_key
from spanbook.privacy.screening import hints_in, is_plain, may_hold_a_key, may_match
from spanbook.privacy.secret_names import names_an_id, secrecy

CUT_MARK = "[cut]"
# Deeper data is cut, which also ends a structure that contains itself.
MAX_DEPTH = 32
_SHORT_TEXT, _MOST_UNCHANGED = 40, 10_000
_KEY_BYTES = 256
_is_base64 = re.compile("[A-Za-z0-9+/]++={0,2}").fullmatch
# Anything shorter holds no secret or identity.
_SHORTEST_BASE64 = 12
# A longer text or list may have to be cut, whatever it holds.
_INERT_LENGTH, _INERT_ITEMS = 4096, 64
_MARKER = rf"(\[(?:redacted:[a-z0-9_]{{1,40}}|[a-z_]{{1,40}}:{KEYED_HASH}|cut)\])"

# Compiled on first need, because compiling them all would slow the start of every traced program.
_compiled = cache(re.compile)
# Not just any word, since two column names are no key and its value.
_is_header_name = re.compile(r"(?ai)(proxy-)?authorization|(set-)?cookie|api-key|x-[a-z-]{1,60}").fullmatch


def _from_base64(text: str) -> str:
    """Decode the text in base64, which is how bytes arrive. The result is empty if it holds anything else."""
    try:
        return a2b_base64(text, strict_mode=True).decode()
    except ValueError:
        return ""


@lru_cache(maxsize=4096)
def _rule_for_key(key: str) -> str | None:
    return rule_for_key(key) or rule_for_key(_from_base64(key))


def holds_nothing(value: Any) -> bool:
    """Whether a value is no secret, whatever its key says."""
    return value is None or isinstance(value, bool) or value == ""


def rule_for(key: str, value: Any) -> str | None:
    """The rule that a key calls for, alone or with a value that looks random."""
    key = key[-_KEY_BYTES:]
    if rule := _rule_for_key(key):
        return rule
    # A bare `key` is mostly that of a map or a store.
    return "secret" if type(value) is str and key.lower() != "key" and is_random_secret(key, value) else None


@lru_cache(maxsize=4096)
def _is_ordinary(key: str) -> bool:
    """Whether a key says nothing about its value, as most do not."""
    return not (_rule_for_key(key) or secrecy(key) or names_an_id(key))


def _is_header(items: Sequence[Any]) -> bool:
    if len(items) != 2 or type(name := items[0]) is not str:
        return False
    return bool(_is_header_name(name) or (_is_base64(name) and _is_header_name(_from_base64(name))))


def _is_a_flags_secret(flag: Any, value: Any) -> bool:
    if type(flag) is not str or not flag.startswith("--") or type(value) is not str or value.startswith("-"):
        return False
    return len(flag) <= 64 and "=" not in flag and (secrecy(flag) == "sure" or is_random_secret(flag, value))


@lru_cache(maxsize=1024)
def _rules_for(hints: frozenset[str]) -> tuple[Rule, ...]:
    return tuple(rule for rule in RULES if not (rule.hints and hints.isdisjoint(rule.hints)))


def _matches_at(starts: list[int], pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yield what `finditer` would, given every place where a match can start."""
    end = 0
    for start in starts:
        if start >= end and (match := pattern.match(text, start)):
            end = match.end()
            yield match


def repeats_a_key(text: str, structure: Any) -> bool:
    """Whether JSON text holds strings that it did not decode to, as under a repeated key. No rule has seen those."""
    return text.count('"') > msgspec.json.encode(structure).count(b'"')


def has_marker(text: str) -> bool:
    """Whether any part of a text was scrubbed or cut."""
    return bool(_compiled(_MARKER).search(text))


def without_markers(text: str) -> str:
    """Put U+FFFD in place of each part that was scrubbed or cut."""
    return re.sub(_MARKER, "\ufffd", text)


class Scrubber:
    def __init__(self, hasher: Hasher, custom_rules: Mapping[str, str]) -> None:
        self._hasher = hasher
        self._custom = [(f"[redacted:{name}]", re.compile(pattern)) for name, pattern in custom_rules.items()]
        # Short texts that no rule changed. The keys and labels in content come again and again.
        self._unchanged: set[str] = set()

    def is_inert(self, text: str) -> bool:
        """Whether a quick test shows that text needs no scrubbing. Text that fails it may still be harmless."""
        return len(text) <= _INERT_LENGTH and not self._custom and text.isascii() and is_plain(text)

    def are_inert(self, items: list[Any]) -> bool:
        """Whether a quick test shows that a list holds only numbers and texts that need no scrubbing."""
        if len(items) > _INERT_ITEMS or _is_header(items):
            return False
        texts = [item for item in items if type(item) is not int and type(item) is not float]
        # What the quick test finds in one of them, it also finds on that one's line.
        return not texts or (set(map(type, texts)) == {str} and self.is_inert("\n".join(texts)))

    def text(self, text: str, max_bytes: int) -> str:
        """Scrub, then cut at a character boundary."""
        if text in self._unchanged and len(text) * 4 <= max_bytes:
            return text
        given, text = text, self._settle(storable(text))
        if len(given) <= _SHORT_TEXT and text == given:
            if len(self._unchanged) >= _MOST_UNCHANGED:
                self._unchanged.clear()
            self._unchanged.add(text)
        while len(text) * 4 > max_bytes and len(data := text.encode()) > max_bytes:
            head = data[: max_bytes - len(CUT_MARK)].decode(errors="ignore")
            if (opened := head.rfind("[", max(0, len(head) - 64))) > head.rfind("]"):
                head = head[:opened]
            # A cut can turn the start of a harmless number into something that a rule matches.
            cut = head + CUT_MARK
            text = self._settle(cut)
            if text != cut and len(text.encode()) > max_bytes:
                text = self._settle(head[: len(head) // 2] + CUT_MARK)
        return text

    def value(self, value: Any, max_bytes: int, depth: int = 0) -> Any:
        """Scrub nested plain data, by key and by value. Each string is cut to `max_bytes`."""
        if isinstance(value, str):
            return self._string(value, max_bytes, depth)
        if not isinstance(value, (dict, list, tuple)):
            return value
        if depth >= MAX_DEPTH:
            return CUT_MARK
        if isinstance(value, dict):
            # Cookies, headers and environment variables are often listed as a name and a value.
            if "value" in value and type(name := value.get("name")) is str and (rule := rule_for(name, value["value"])):
                value = value | {"value": self.by_key(rule, value["value"])}
            scrubbed = {}
            for key, item in value.items():
                key = str(key)
                name = self.text(key, _KEY_BYTES)
                if not _is_ordinary(key[-_KEY_BYTES:]):
                    scrubbed[name] = self._entry(key, item, max_bytes, depth + 1)
                elif type(item) is str:
                    scrubbed[name] = self._string(item, max_bytes, depth + 1)
                else:
                    scrubbed[name] = self.value(item, max_bytes, depth + 1)
            return scrubbed
        if _is_header(value) and (rule := _rule_for_key(value[0])):
            value = [value[0], self.by_key(rule, value[1])]
        # In a command's arguments, a flag names the one after it.
        return [
            self.by_key("secret", item) if _is_a_flags_secret(before, item) else self.value(item, max_bytes, depth + 1)
            for before, item in zip((None, *value), value, strict=False)
        ]

    def by_key(self, rule: str, value: Any) -> Any:
        """Replace a value whose key says that it is a secret or an identity."""
        if holds_nothing(value):
            return value
        if isinstance(value, str) and (_compiled(_MARKER).fullmatch(value) or is_fingerprint(value)):
            return value
        return "[redacted:secret]" if rule == "secret" else self._hasher.pseudonym(rule, str(value))

    def is_an_id(self, key: str, value: Any) -> bool:
        """Whether a value is as long as a card number, but its key says that it is an id."""
        is_number = type(value) is str and len(value) in (15, 16) and value.isdigit()
        return is_number and not self._custom and names_an_id(key[-_KEY_BYTES:])

    def _entry(self, key: str, value: Any, max_bytes: int, depth: int) -> Any:
        if rule := rule_for(key, value):
            return self.by_key(rule, value)
        return value if self.is_an_id(key, value) else self.value(value, max_bytes, depth)

    def _string(self, text: str, max_bytes: int, depth: int) -> str:
        """Scrub a string. If it is JSON, whose escapes hide secrets from the rules, scrub what it decodes to."""
        structure = as_structure(text)
        if structure is text:
            if len(text) % 4 == 0 and len(text) >= _SHORTEST_BASE64 and _is_base64(text):
                text = self._scrubbed_base64(text)
            return self.text(text, max_bytes)
        scrubbed = self.value(structure, max_bytes, depth + 1)
        if scrubbed != structure:
            text = msgspec.json.encode(scrubbed).decode()
        elif repeats_a_key(text, structure):
            return self.text(text, max_bytes)
        return storable(text) if len(text.encode(errors="replace")) <= max_bytes else self.text(text, max_bytes)

    def _scrubbed_base64(self, encoded: str) -> str:
        """Scrub the text in base64. It stays encoded unless a rule finds something in it."""
        decoded = _from_base64(encoded)
        scrubbed = self._settle(decoded)
        return encoded if scrubbed == decoded else scrubbed

    def _settle(self, text: str) -> str:
        """Apply the rules until nothing changes: a replacement can expose a second match beside it."""
        for _ in range(4):
            scrubbed = self._apply_rules(text)
            if scrubbed == text:
                break
            text = scrubbed
        return text

    def _apply_rules(self, text: str) -> str:
        for marker, pattern in self._custom:
            parts = _compiled(_MARKER).split(text)
            parts[::2] = [pattern.sub(marker, part) for part in parts[::2]]
            text = "".join(parts)
        if not may_match(text) or is_fingerprint(text):
            return text
        rules = list(_rules_for(hints_in(text)))
        if may_hold_a_key(text):
            # After a private key, which may hold anything, and before the rules that go by context.
            at = 1 if rules and rules[0].name == "private_key" else 0
            rules[at:at] = map(key_rule, filter(text.__contains__, api_keys.SHAPES))
        starts: dict[str, list[int]] = {}
        for rule in rules:
            if rule.starts and rule.starts not in starts:
                starts[rule.starts] = [found.start() for found in _compiled(rule.starts).finditer(text)]
            places = starts.get(rule.starts)
            if places != [] and (scrubbed := self._apply(rule, text, places)) != text:
                text, starts = scrubbed, {}
        return text

    def _apply(self, rule: Rule, text: str, starts: list[int] | None) -> str:
        pattern, pieces, done = _compiled(rule.pattern), [], 0
        for match in pattern.finditer(text) if starts is None else _matches_at(starts, pattern, text):
            if match.start() < done:
                continue
            place = rule.locate(match) if rule.locate else match.span(match.re.groupindex.get("it", 0))
            if place is not None:
                pieces += [text[done : place[0]], self._replacement(rule, text[place[0] : place[1]])]
                done = place[1]
        return "".join([*pieces, text[done:]]) if pieces else text

    def _replacement(self, rule: Rule, found: str) -> str:
        """The marker or pseudonym for what a rule found, or `found` itself if it is to be left alone."""
        if rule.identity is None:
            return found if _compiled(_MARKER).fullmatch(found) else f"[redacted:{rule.name}]"
        identity = rule.identity(found)
        return found if identity is None else self._hasher.pseudonym(rule.name, identity)
