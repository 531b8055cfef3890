"""What a question is, and how one is read from what a client sent."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import msgspec

from spanbook.errors import SpanbookError
from spanbook.model.values import storable
from spanbook.settings import Settings, explain_invalid

if TYPE_CHECKING:
    from spanbook.storage.snapshot import Snapshot
    from spanbook.storage.store import Store

R = TypeVar("R", covariant=True)


class Request(msgspec.Struct, Generic[R], frozen=True):
    """Its fields are the parameters, and its docstring is for clients. None of them names a file or a command."""

    # Its name in every interface.
    command: ClassVar[str]

    @classmethod
    def description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    def parse(cls, given: Mapping[str, Any], *, from_text: bool = False) -> Self:
        """With `from_text`, numbers and flags may be written as text, as in a URL."""
        for name in given:
            # Ignoring a misspelt filter would give a wrong figure.
            if name not in cls.__struct_fields__:
                known = ", ".join(cls.__struct_fields__)
                raise SpanbookError(f"unknown parameter {storable(name)!r}; `{cls.command}` takes {known}")
        try:
            values = {name: _storable(value) for name, value in given.items()}
            return msgspec.convert(values, cls, strict=not from_text)
        except msgspec.ValidationError as error:
            raise SpanbookError(f"a parameter is wrong: {explain_invalid(error)}") from None


class Question(Request[R], frozen=True):
    """Changes nothing."""

    # The field of the answer that lists its rows, if it is a table.
    rows: ClassVar[str | None] = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> R:
        raise NotImplementedError


class Change(Request[R], frozen=True):
    def apply(self, store: "Store") -> R:
        raise NotImplementedError


def _storable(value: Any) -> Any:
    if isinstance(value, list):
        return [storable(each) if isinstance(each, str) else each for each in value]
    return storable(value) if isinstance(value, str) else value
