"""Whom a server is answering. It follows the request, so no query has to pass it on, or can forget to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from spanbook.model.roles import Role, includes

# Outside a server, whoever can open the store's files may do everything.
_asker = ContextVar[tuple[str | None, Role]]("asker", default=(None, "admin"))


@contextmanager
def reading_as(name: str | None, role: Role) -> Iterator[None]:
    token = _asker.set((name, role))
    try:
        yield
    finally:
        _asker.reset(token)


def asker_name() -> str | None:
    """The name of the key or the person. The command line and the two tokens have none."""
    return _asker.get()[0]


def asker_may(needed: Role) -> bool:
    return includes(_asker.get()[1], needed)


def may_see_content() -> bool:
    return asker_may("reader")
