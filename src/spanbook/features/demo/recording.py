"""How every scene is recorded: offline, in the demo's own store, whatever the user's settings say."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

import spanbook
from spanbook.model.records import MINUTE
from spanbook.sdk.clocks import FakeClock
from spanbook.settings import DEFAULT_WORKSPACE, NO_ENDPOINT

# Every scene counts back from the same quarter of an hour, so that each demo's runs fall into the same buckets of time.
_QUARTER_NS = 15 * MINUTE
_NOW_NS = time.time_ns() // _QUARTER_NS * _QUARTER_NS


class SkippingClock(FakeClock):
    """A clock that skips each wait, and moves on by a little more or less than was asked."""

    def __init__(self, ago_ns: int) -> None:
        super().__init__(_NOW_NS - ago_ns)
        self._chance = Random(ago_ns)

    def sleep(self, seconds: float) -> None:
        self.advance(seconds * self._chance.uniform(0.9, 1.1))


@contextmanager
def recording(service: str, home: str | None, **settings: Any) -> Iterator[None]:
    spanbook.init(
        service,
        home=home,
        workspace=DEFAULT_WORKSPACE,
        privacy="standard",
        endpoint=NO_ENDPOINT,
        strict=True,
        **settings,
    )
    try:
        yield
    finally:
        spanbook.shutdown()
