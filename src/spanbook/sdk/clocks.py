"""Where a tracer gets the time."""

from typing import Protocol

from spanbook.model.records import SECOND

_START_NS = 1_800_000_000 * SECOND


class Clock(Protocol):
    """A source of wall and monotonic time, such as the `time` module."""

    def time_ns(self) -> int: ...
    def monotonic_ns(self) -> int: ...


class FakeClock:
    """A clock that moves only when told to, and by a microsecond at each reading to keep spans in order."""

    def __init__(self, start_ns: int = _START_NS) -> None:
        self._start_ns = start_ns
        self._elapsed_ns = 0

    def advance(self, seconds: float) -> None:
        self._elapsed_ns += round(seconds * SECOND)

    def time_ns(self) -> int:
        return self._start_ns + self._elapsed_ns

    def monotonic_ns(self) -> int:
        self._elapsed_ns += 1000
        return self._elapsed_ns
