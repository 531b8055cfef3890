"""An operation: its parameters, its result and whether it writes. Every interface is made from this one definition.

A feature defines its operations in its `operations.py`. Each imports its query only when it runs, to start quickly.
"""

import inspect
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import msgspec

from spanbook.errors import SpanbookError
from spanbook.model.roles import Role
from spanbook.model.values import storable
from spanbook.model.wording import did_you_mean
from spanbook.settings import Settings, explain_invalid

if TYPE_CHECKING:
    from spanbook.storage.snapshot import Snapshot
    from spanbook.storage.store import Store

R = TypeVar("R", covariant=True)

# The highest `limit` that a server takes.
MOST_LISTED = 10_000
# A server sends it with an answer that lacks something that was acknowledged.
BEHIND_HEADER = "Spanbook-Behind"


class Operation(msgspec.Struct, Generic[R], frozen=True):
    """The fields are the parameters, and the docstring is the help. No parameter names a file or a program.

    The result's type is given as "module.Type", where the module is in the operation's own folder.
    """

    # Its name in every interface.
    command: ClassVar[str]
    # The least role that a server asks for. While it is None, the operation is denied to everybody.
    needs: ClassVar[Role | None] = None
    writes: ClassVar[bool] = False
    # The field of the result that lists its rows, if it is a table.
    rows: ClassVar[str | None] = None
    # Whether HTTP takes the parameters as a JSON body. One that writes always does.
    has_body: ClassVar[bool] = False
    # A second HTTP route, which may hold a parameter.
    alias: ClassVar[str | None] = None

    def apply(self, store: "Store") -> R:
        raise NotImplementedError

    def sent_by(self, interface: str) -> Self:
        """Tell an operation that records its author which interface it came through."""
        return self

    @classmethod
    def words(cls) -> list[str]:
        """Its name on the command line, where `dataset_add` is `dataset add`."""
        return cls.command.split("_")

    @classmethod
    def description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    def parse(cls, given: Mapping[str, Any], *, from_text: bool = False) -> Self:
        """Check what a client sent. With `from_text`, numbers and flags may be written as text, as in a URL."""
        cls.check_names(given)
        try:
            values = {name: _storable(value) for name, value in given.items()}
            return msgspec.convert(values, cls, strict=not from_text)
        except msgspec.ValidationError as error:
            raise SpanbookError(f"a parameter is wrong: {explain_invalid(error)}") from None

    @classmethod
    def parse_url(cls, pairs: Iterable[tuple[str, str]]) -> Self:
        """Check the query of a route or a page, where a list is given by repeating its name."""
        texts: dict[str, list[str]] = {}
        for name, text in pairs:
            texts.setdefault(name, []).append(text)
        operation = cls.parse({name: each if each[1:] else each[0] for name, each in texts.items()}, from_text=True)
        if (getattr(operation, "limit", 0) or 0) > MOST_LISTED:
            raise SpanbookError(f"`limit` can be at most {MOST_LISTED:,}")
        return operation

    @classmethod
    def check_names(cls, names: Iterable[str]) -> None:
        """Refuse an unknown parameter, since ignoring a misspelt filter would give a wrong figure."""
        known = cls.__struct_fields__
        for name in names:
            if name not in known:
                advice = did_you_mean(name, known, f"`{cls.command}` takes {', '.join(known) or 'none'}")
                raise SpanbookError(f"unknown parameter {storable(name)!r}; {advice}")


class Query(Operation[R], frozen=True):
    """An operation that only reads."""

    def answer(self, snapshot: "Snapshot", settings: Settings) -> R:
        raise NotImplementedError

    def apply(self, store: "Store") -> R:
        with store.read() as snapshot:
            return self.answer(snapshot, store.settings)


class Change(Operation[R], frozen=True):
    """An operation that writes. MCP does not offer it."""

    writes = has_body = True


def _storable(value: Any) -> Any:
    if isinstance(value, list):
        return [storable(each) if isinstance(each, str) else each for each in value]
    return storable(value) if isinstance(value, str) else value
