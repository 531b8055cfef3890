"""Replace secrets with markers and identities with pseudonyms. Scrubbing twice changes nothing."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache, partial
from typing import Any

import msgspec

from spanbook.model.values import UUID_PATTERN, as_structure, storable
from spanbook.privacy.keys import KEYED_HASH, Hasher, is_fingerprint
from spanbook.privacy.rules import LONG_ID_DIGITS, NUMBER_HINT, RULES, SUSPECT, Rule, rule_for_key

CUT_MARK = "[cut]"
# Deeper data is cut, which also ends a structure that contains itself.
MAX_DEPTH = 32
# Deleting these from random digits takes a quarter of the time of matching them.
HEX_DIGITS = b"0123456789abcdef"
_KEY_BYTES = 256
_MARKER = rf"(\[(?:redacted:[a-z0-9_]{{1,40}}|[a-z_]{{1,40}}:{KEYED_HASH}|cut)\])"

# Compiled on first need, because compiling them all would slow the start of every traced program.
_compiled = cache(re.compile)
_suspect = re.compile(SUSPECT).search
_uuid = re.compile(UUID_PATTERN).fullmatch
# Not just any word, since two column names are no key and its value.
_header_name = re.compile(r"(?i)(proxy-)?authorization|(set-)?cookie|api-key|x-[a-z-]{1,60}").fullmatch
_rule_for_key = lru_cache(maxsize=4096)(rule_for_key)


def holds_nothing(value: Any) -> bool:
    """Whether a value is no secret, whatever its key says."""
    return value is None or isinstance(value, bool) or value == ""


class Scrubber:
    def __init__(self, hasher: Hasher, custom_rules: Mapping[str, str]) -> None:
        self._hasher = hasher
        self._custom = [(f"[redacted:{name}]", re.compile(pattern)) for name, pattern in custom_rules.items()]

    def is_inert(self, text: str) -> bool:
        """A quick test that passes most short text. What fails it may still be harmless."""
        if len(text) > 256 or self._custom or not text.isascii():
            return False
        if len(text) >= LONG_ID_DIGITS and not text.encode().translate(None, HEX_DIGITS):
            return True
        return not _suspect(text) or _uuid(text) is not None

    def text(self, text: str, max_bytes: int) -> str:
        """Scrub, then cut at a character boundary."""
        text = self._settle(storable(text))
        while len(text) * 4 > max_bytes and len(data := text.encode()) > max_bytes:
            head = data[: max_bytes - len(CUT_MARK)].decode(errors="ignore")
            if (opened := head.rfind("[", max(0, len(head) - 64))) > head.rfind("]"):
                head = head[:opened]
            # A cut can turn the start of a harmless number into something that a rule matches.
            cut = head + CUT_MARK
            text = self._settle(cut)
            if text != cut and len(text.encode()) > max_bytes:
                text = head[: len(head) // 2] + CUT_MARK
                text = self._settle(text)
        return text

    def value(self, value: Any, max_bytes: int, depth: int = 0) -> Any:
        """Scrub nested plain data, by key and by value. Each string is cut to `max_bytes`."""
        if isinstance(value, str):
            return self._string(value, max_bytes, depth)
        if not isinstance(value, dict | list | tuple):
            return value
        if depth >= MAX_DEPTH:
            return CUT_MARK
        if isinstance(value, dict):
            # Cookies, headers and environment variables are often listed as a name and a value.
            if "value" in value and type(name := value.get("name")) is str and (rule := _rule_for_key(name[-64:])):
                value = value | {"value": self.by_key(rule, value["value"])}
            return {
                self.text(str(key), _KEY_BYTES): self._entry(str(key), item, max_bytes, depth + 1)
                for key, item in value.items()
            }
        if len(value) == 2 and type(value[0]) is str and _header_name(value[0]) and (rule := _rule_for_key(value[0])):
            value = [value[0], self.by_key(rule, value[1])]
        return [self.value(item, max_bytes, depth + 1) for item in value]

    def by_key(self, rule: str, value: Any) -> Any:
        """Replace a value whose key says that it is a secret or an identity."""
        if holds_nothing(value):
            return value
        if isinstance(value, str) and (_compiled(_MARKER).fullmatch(value) or is_fingerprint(value)):
            return value
        return "[redacted:secret]" if rule == "secret" else self._hasher.pseudonym(rule, str(value))

    def _entry(self, key: str, value: Any, max_bytes: int, depth: int) -> Any:
        rule = _rule_for_key(key[-_KEY_BYTES:])
        return self.by_key(rule, value) if rule else self.value(value, max_bytes, depth)

    def _string(self, text: str, max_bytes: int, depth: int) -> str:
        # Escapes in serialised JSON hide secrets from the rules, so scrub what it decodes to.
        structure = as_structure(text)
        if structure is text:
            return self.text(text, max_bytes)
        scrubbed = self.value(structure, max_bytes, depth + 1)
        if scrubbed != structure:
            text = msgspec.json.encode(scrubbed).decode()
        return storable(text) if len(text.encode(errors="replace")) <= max_bytes else self.text(text, max_bytes)

    def _settle(self, text: str) -> str:
        # A replacement changes its neighbours' context, which can expose a second match.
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
        if not _suspect(text) or is_fingerprint(text):
            return text
        lowered = text.lower()
        has_number = _compiled(NUMBER_HINT).search(text) is not None
        for rule in RULES:
            if any(map(lowered.__contains__, rule.hints)) if rule.hints else has_number:
                text = _compiled(rule.pattern).sub(partial(self._replace, rule), text)
        return text

    def _replace(self, rule: Rule, match: re.Match[str]) -> str:
        start, end = match.span(match.re.groupindex.get("it", 0))
        text = match.string
        return text[match.start() : start] + self._stand_in(rule, text[start:end]) + text[end : match.end()]

    def _stand_in(self, rule: Rule, found: str) -> str:
        """`found` itself if it is to be left alone."""
        if rule.identity is None:
            return found if _compiled(_MARKER).fullmatch(found) else f"[redacted:{rule.name}]"
        identity = rule.identity(found)
        return found if identity is None else self._hasher.pseudonym(rule.name, identity)
