"""Integer rates, so that cost is exact and is rounded once per call."""

import re
from decimal import Decimal

from msgspec import Struct

from spanbook.metering.usage import Usage

_DATE_SUFFIX = re.compile(r"[-@](?:20\d\d-\d\d-\d\d|20\d{6})$")


class Rates(Struct, frozen=True):
    """Pico-dollars per token, or per search or request."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int
    web_search: int = 0
    request: int = 0

    def cost_nanos(self, usage: Usage) -> int:
        picos = (
            (usage.uncached_input or 0) * self.input
            + (usage.output or 0) * self.output
            + usage.cache_read * self.cache_read
            + (usage.cache_write - usage.cache_write_1h) * self.cache_write
            + usage.cache_write_1h * self.cache_write_1h
            + usage.web_searches * self.web_search
            + self.request
        )
        return (picos + 500) // 1000

    def saved_nanos(self, usage: Usage) -> int:
        """Against the same call without a cache. It is negative while writes have not paid off."""
        if not usage.cache_read and not usage.cache_write:
            return 0
        uncached = Usage((usage.prompt or 0), usage.output, web_searches=usage.web_searches)
        return self.cost_nanos(uncached) - self.cost_nanos(usage)


def per_token(dollars_per_million: float | Decimal) -> int:
    return round(Decimal(str(dollars_per_million)) * 1_000_000)


def guessed_rates(input: int, output: int) -> Rates:
    """Cache prices at their most common ratios to the input price."""
    return Rates(input, output, input // 10, input * 5 // 4, input * 2)


def without_date(model: str) -> str:
    return _DATE_SUFFIX.sub("", model)


# For a model that no price list knows.
ESTIMATE = guessed_rates(per_token(3), per_token(15))
