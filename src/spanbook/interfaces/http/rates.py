"""A limit on a rate, as a token bucket."""

import math
import time

from spanbook.interfaces.http.limits import Refusal


class RateLimit:
    """Allows `count` in any `seconds`. A request may overdraw it, and those that follow then wait for longer."""

    def __init__(self, count: float, seconds: float) -> None:
        self._most, self._a_second = max(1, count), count / seconds
        self._left, self._as_of = self._most, time.monotonic()

    @property
    def wait_seconds(self) -> float:
        now = time.monotonic()
        self._left, self._as_of = min(self._most, self._left + (now - self._as_of) * self._a_second), now
        return max(0, 1 - self._left) / self._a_second

    def check(self, why: str) -> None:
        if seconds := self.wait_seconds:
            raise Refusal(429, f"{why}; nothing was stored, so send it again later", math.ceil(seconds))

    def spend(self, count: int) -> None:
        self._left -= count
