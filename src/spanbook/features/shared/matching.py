"""The forms in which the store may hold the value of `--where NAME=VALUE`."""

from contextlib import suppress
from typing import Any

import msgspec

from spanbook.analysis.fields import LABEL_COLUMNS
from spanbook.errors import SpanbookError
from spanbook.privacy.keys import load_secret
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings

REDACTED = "[redacted:"


class StoredForms:
    """Works out what the redactor has made of a value that is typed as it was sent."""

    def __init__(self, settings: Settings) -> None:
        try:
            self._redactor = Redactor(settings, load_secret(settings))
        except OSError as error:
            raise SpanbookError(f"cannot use the store {settings.home}: {error.strerror}") from error

    def of_label(self, field: str, text: str) -> str:
        return (self._redacted(LABEL_COLUMNS[field], text) if field in LABEL_COLUMNS else None) or text

    def of_attribute(self, name: str, text: str) -> tuple[str, ...]:
        """Return it kept, scrubbed and fingerprinted, since the settings may have differed when it was stored."""
        fingerprints = map(self._redactor.hasher.fingerprint, (text, *_values_written_as(text)))
        return tuple(dict.fromkeys((text, self._redacted(name, text) or text, *fingerprints)))

    def _redacted(self, name: str, text: str) -> str | None:
        stored = self._redactor.attributes({name: text}, "", True).get(name)
        # Every secret is redacted to the same mark, which would match them all.
        return stored if isinstance(stored, str) and REDACTED not in stored else None


def json_spellings(text: str) -> tuple[str, ...]:
    """Return how JSON writes the number, flag or list that this text stands for, if it stands for one."""
    return tuple(msgspec.json.encode(value).decode() for value in _values_written_as(text))


def _values_written_as(text: str) -> list[Any]:
    """Read a text as JSON values. 7, 7.0 and 07 are each both the integer and the float."""
    if text.lower() in ("true", "false"):
        return [text.lower() == "true"]
    with suppress(ValueError, OverflowError):
        if text.startswith(("[", "{")):
            return [msgspec.json.decode(text)]
        number = float(text)
        whole = int(text) if text.lstrip("+-").isdecimal() else int(number)
        if number != int(number):
            return [number]
        return [whole, number] if whole == number else [whole]
    return []
