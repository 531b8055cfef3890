"""Lets a server keep the reading of a large run apart from its quick work."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Opening a run of this many spans takes about half a second.
LARGE_RUN_SPANS = 10_000

_is_refused = ContextVar("large runs are refused", default=False)


class LargeRun(Exception):
    """The work has come to a large run, and must be started again where those are read."""


@contextmanager
def only_small_runs() -> Iterator[None]:
    token = _is_refused.set(True)
    try:
        yield
    finally:
        _is_refused.reset(token)


def check_size(spans: int) -> None:
    if spans >= LARGE_RUN_SPANS and _is_refused.get():
        raise LargeRun
