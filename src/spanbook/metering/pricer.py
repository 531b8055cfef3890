"""The price of a call: from the user's file, the provider's own charge, the bundled list, or an estimate."""

from typing import Protocol

from msgspec import Struct, structs

from spanbook.metering.price_file import ModelPrices, PriceFile
from spanbook.metering.price_list import PriceList
from spanbook.metering.rates import ESTIMATE, Rates, guessed_rates, per_token, without_date
from spanbook.metering.usage import Usage

# A loopback address is not enough to tell: it may be a gateway to a paid model.
_LOCAL_PROVIDERS = frozenset(
    {
        "ollama",
        "ollama_chat",
        "vllm",
        "llama.cpp",
        "llama_cpp",
        "llamacpp",
        "lmstudio",
        "lm_studio",
        "mlx",
        "local",
    }
)
# More would overflow the store's columns. No call comes near it.
_MAX_NANOS = 10**16


class Charge(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """All that the cost of one attempt at a model call depends on, apart from its time."""

    usage: Usage | None
    model: str | None = None
    provider: str | None = None
    route: str | None = None
    service_tier: str | None = None
    reported_nanos: int | None = None
    # Answered from a local cache or a replay, so that no provider was asked.
    cached: bool = False


class Price(Struct, frozen=True, gc=False):
    nanos: int
    version: str
    estimated_nanos: int = 0
    saved_nanos: int = 0


class Billable(Protocol):
    """A call, as the analysis finds it or as the store holds it."""

    kind: str
    name: str
    start_ns: int
    attempts: int
    charges: tuple[Charge, ...]


class Pricer:
    def __init__(self, price_file: PriceFile | None = None, price_list: PriceList | None = None) -> None:
        self._list = price_list or PriceList()
        self._file = price_file or PriceFile("")
        self._version = f"file {self._file.version}"
        self._own_rates = {name: _file_rates(prices) for name, prices in self._file.models.items()}

    def price(self, call: Billable) -> Price | None:
        """None for a model call whose usage is unknown, and for a tool without a fee."""
        if call.kind != "llm":
            fee = self._file.tools.get(call.name, self._file.tools.get("*"))
            return None if fee is None else Price(round(fee * 10**9) * call.attempts, self._version)
        prices = [price for charge in call.charges if (price := self._attempt_price(charge, call.start_ns))]
        if len(prices) < 2:
            return prices[0] if prices else None
        return Price(
            sum(price.nanos for price in prices),
            prices[-1].version,
            sum(price.estimated_nanos for price in prices),
            sum(price.saved_nanos for price in prices),
        )

    def _attempt_price(self, charge: Charge, time_ns: int) -> Price | None:
        if charge.cached:
            return Price(0, "cached")
        usage = charge.usage
        name = self._name_in_file(charge.model)
        if usage is not None and name is not None:
            rates, stated = self._own_rates[name]
            nanos = min(rates.cost_nanos(usage), _MAX_NANOS)
            return Price(nanos, self._version, max(0, nanos - stated.cost_nanos(usage)), rates.saved_nanos(usage))
        if charge.reported_nanos is not None:
            return Price(min(charge.reported_nanos, _MAX_NANOS), "reported")
        if _is_local(charge):
            return Price(0, "local")
        if usage is None:
            return None
        named, prompt = (charge.provider, charge.model or "", charge.route), usage.prompt or 0
        model = self._list.find(named) if charge.model else None
        listed = model and self._list.rates(named, time_ns, charge.service_tier, prompt)
        if model and listed:
            nanos = min(listed.cost_nanos(usage), _MAX_NANOS)
            # For a service tier that the list lacks, the standard price is only a guess.
            unlisted = charge.service_tier is not None and listed == self._list.rates(named, time_ns, None, prompt)
            estimated = nanos if unlisted else 0
            return Price(nanos, model.version, estimated, listed.saved_nanos(usage))
        nanos = ESTIMATE.cost_nanos(usage)
        return Price(nanos, "estimate", nanos, ESTIMATE.saved_nanos(usage))

    def context_window(self, charge: Charge) -> int | None:
        if (name := self._name_in_file(charge.model)) is not None and self._file.models[name].context_window:
            return self._file.models[name].context_window
        if not charge.model or _is_local(charge):
            return None
        model = self._list.find((charge.provider, charge.model, charge.route))
        return model.context_window if model else None

    def _name_in_file(self, model: str | None) -> str | None:
        if model is None or not self._own_rates:
            return None
        return next((name for name in (model.lower(), without_date(model.lower())) if name in self._own_rates), None)


def _is_local(charge: Charge) -> bool:
    # Ollama also relays to hosted models, whose names say so.
    hosted = (charge.model or "").endswith(("-cloud", ":cloud")) or (charge.route or "").endswith("ollama.com")
    return charge.provider is not None and charge.provider.lower() in _LOCAL_PROVIDERS and not hosted


def _file_rates(prices: ModelPrices) -> tuple[Rates, Rates]:
    """The rates with missing cache prices guessed, and with them at zero. The difference is an estimate."""
    input_rate, output_rate = per_token(prices.input), per_token(prices.output)
    cache_prices = {name: getattr(prices, name) for name in ("cache_read", "cache_write", "cache_write_1h")}
    stated = {name: per_token(price) for name, price in cache_prices.items() if price is not None}
    return (
        structs.replace(guessed_rates(input_rate, output_rate), **stated),
        structs.replace(Rates(input_rate, output_rate, 0, 0, 0), **stated),
    )
