"""Divides the cost of each model call among the parts of its prompt."""

from msgspec import Struct, structs

from spanbook.analysis.context import History, Prompt
from spanbook.analysis.rows import CallRow
from spanbook.pricing.charges import Charge
from spanbook.pricing.pricer import Pricer
from spanbook.pricing.usage import Usage

# A smaller miss is the usual lag of a cache, or reasoning that was left out.
_SMALLEST_MISS_TOKENS = 2048
_SMALLEST_MISS_SHARE = 0.2
_SAMPLE_TOKENS = 1000
# Uncached input, a cache read, a cache write, one for an hour, and output.
_SAMPLES = (
    Usage(_SAMPLE_TOKENS, 0),
    Usage(0, 0, cache_read=_SAMPLE_TOKENS),
    Usage(0, 0, cache_write=_SAMPLE_TOKENS),
    Usage(0, 0, cache_write=_SAMPLE_TOKENS, cache_write_1h=_SAMPLE_TOKENS),
    Usage(0, _SAMPLE_TOKENS),
)


class PromptCost(Struct, gc=False):
    """In billionths of a dollar. The three rates times their tokens, and `miss`, never add up to more than `whole`."""

    whole: int = 0
    # For each token of the preamble, of the rest that the call before sent too, and of what is new.
    preamble_rate: float = 0
    history_rate: float = 0
    new_rate: float = 0
    # What was paid above the price of reading from the cache.
    miss: float = 0


def cache_misses(history: History) -> list[int]:
    """Count for each prompt the tokens that had been cached, and were not read from the cache."""
    misses, warm, model = [], 0, None
    for prompt in history:
        usage = prompt.call.last_usage
        assert usage is not None
        missed = min(warm, prompt.size) - usage.cache_read if prompt.call.name == model else 0
        is_miss = missed >= max(_SMALLEST_MISS_TOKENS, warm * _SMALLEST_MISS_SHARE) and not prompt.is_averaged
        misses.append(missed if is_miss else 0)
        warm = min(prompt.size, max(usage.cache_read + usage.cache_write, warm if is_miss else 0))
        model = prompt.call.name
    return misses


class Costs:
    def __init__(self, pricer: Pricer) -> None:
        self._pricer = pricer
        self._rates: dict[tuple[str | None, ...], list[float]] = {}

    def of(self, prompt: Prompt, size_before: int, missed: int) -> PromptCost:
        """Price a prompt. A call that another run owns, as in a fork, costs this one nothing."""
        call = prompt.call
        if not call.counted or call.price is None:
            return PromptCost()
        read_rate, fresh_rate, read = self._paid_rates(prompt)
        # A cache holds the start of a prompt. What it missed is priced as read, and the surcharge stands apart.
        cached = read + missed

        def rate(start: int, end: int) -> float:
            share = min(1, max(0, cached - start) / (end - start)) if end > start else 0
            return read_rate * share + fresh_rate * (1 - share)

        old = max(prompt.preamble, min(size_before, prompt.size))
        rates = rate(0, prompt.preamble), rate(prompt.preamble, old), rate(old, prompt.size)
        return PromptCost(call.price.nanos, *rates, missed * (fresh_rate - read_rate))

    def _paid_rates(self, prompt: Prompt) -> tuple[float, float, int]:
        """What a call paid for a token from the cache and for any other of its prompt, and how many it read."""
        call, usage = prompt.call, prompt.call.last_usage
        assert usage is not None and call.price is not None
        uncached, read, write, write_1h, output = self._listed_rates(call.charges[-1], call.start_ns)
        fresh = (usage.uncached_input or 0) * uncached + usage.cache_write * write
        fresh += usage.cache_write_1h * (write_1h - write)
        listed = fresh + usage.cache_read * read + (usage.output or 0) * output
        # The call's own cost may differ from the listed one: in a long prompt, a region, or the provider's own bill.
        paid = call.price.nanos * usage.known_tokens / (usage.known_tokens + call.wasted_tokens)
        scale = paid / listed if listed > 0 else 0
        fresh_tokens = prompt.size - usage.cache_read
        fresh_rate = fresh / fresh_tokens if fresh_tokens > 0 else uncached
        return min(read, fresh_rate) * scale, fresh_rate * scale, usage.cache_read

    def _listed_rates(self, charge: Charge, time_ns: int) -> list[float]:
        key = charge.model, charge.provider, charge.route, charge.service_tier
        if key not in self._rates:
            plain = Charge(None, charge.model, charge.provider, charge.route, charge.service_tier)
            samples = (structs.replace(plain, usage=usage) for usage in _SAMPLES)
            prices = (self._pricer.price(CallRow("", "", "llm", "", time_ns, None, charges=(s,))) for s in samples)
            self._rates[key] = [price.nanos / _SAMPLE_TOKENS if price else 0 for price in prices]
        return self._rates[key]
