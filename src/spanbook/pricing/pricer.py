"""The price of a call: from the user's file, the provider's own charge, a log, the bundled list, or an estimate."""

from typing import Protocol

from msgspec import Struct, structs

from spanbook.model.records import NANOS_PER_DOLLAR, SECOND
from spanbook.pricing import extras
from spanbook.pricing.charges import Charge
from spanbook.pricing.extras import Extras
from spanbook.pricing.hosts import is_private, is_regional
from spanbook.pricing.price_file import ModelPrices, PriceFile
from spanbook.pricing.price_list import PriceList
from spanbook.pricing.rates import BUCKETS, ESTIMATE, Rates, as_text_rates, guessed_rates, per_token, without_date
from spanbook.pricing.usage import Usage

# A loopback address is not enough to tell: it may be a gateway to a paid model.
_LOCAL_PROVIDERS = frozenset(
    {"ollama", "ollama_chat", "vllm", "llama.cpp", "llama_cpp", "llamacpp", "lmstudio", "lm_studio", "mlx", "local"}
)
# More would overflow the store's columns. No call comes near it.
_MAX_NANOS = 10**16
# Logs give cost to six places, or more.
_LOG_ROUNDING_NANOS = 1000
# What Anthropic charges for inference that stays in the US, against the listed price.
_US_ONLY_PERCENT = 110
# 1 July 2026, from when Vertex AI charges more in a region for Gemini models that are out of preview.
_GEMINI_REGIONS_FROM_NS = 1_782_864_000 * SECOND


class Price(Struct, frozen=True, gc=False):
    nanos: int
    version: str
    estimated_nanos: int = 0
    saved_nanos: int = 0
    # What had no firm price, and so made some of it an estimate.
    unpriced: tuple[str, ...] = ()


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
        """A call's price. None for a model call whose usage is unknown, and for a tool without a fee."""
        if call.kind != "llm":
            fee = self._file.tools.get(call.name, self._file.tools.get("*"))
            paid = call.attempts - sum(charge.cached for charge in call.charges)
            return None if fee is None else Price(round(fee * NANOS_PER_DOLLAR) * paid, self._version)
        prices = [price for charge in call.charges if (price := self._attempt_price(charge, call.start_ns))]
        if len(prices) < 2:
            return prices[0] if prices else None
        return Price(
            sum(price.nanos for price in prices),
            prices[-1].version,
            sum(price.estimated_nanos for price in prices),
            sum(price.saved_nanos for price in prices),
            tuple(name for price in prices for name in price.unpriced),
        )

    def _attempt_price(self, charge: Charge, time_ns: int) -> Price | None:
        if charge.cached:
            return Price(0, "cached")
        if charge.estimate is not None and charge.reported_nanos is None and charge.logged_nanos is None:
            price = self._attempt_price(structs.replace(charge, usage=charge.estimate, estimate=None), time_ns)
            return price and structs.replace(price, estimated_nanos=price.nanos)
        usage, counts = charge.usage, dict(charge.extras)
        if extras.WAIVED in counts:
            return Price(0, "waived")
        if usage is not None and (name := self._name_in_file(charge.model)) is not None:
            return self._file_price(name, charge, usage, counts)
        if charge.reported_nanos is not None:
            return Price(min(charge.reported_nanos, _MAX_NANOS), "reported")
        if _is_local(charge):
            return Price(0, "local")
        listed = None if usage is None else self._list_price(charge, usage, counts, time_ns)
        if (logged := charge.logged_nanos) is None:
            return listed
        if listed is None or listed.unpriced:
            saved = listed.saved_nanos if listed and listed.version != "estimate" else 0
            return Price(logged, "logged", saved_nanos=saved)
        if abs(logged - listed.nanos) <= logged // 1000 + _LOG_ROUNDING_NANOS:
            return listed
        return Price(logged, "logged", logged, listed.saved_nanos, ("a logged cost that differs from the list price",))

    def _file_price(self, name: str, charge: Charge, usage: Usage, counts: Extras) -> Price:
        rates, stated = self._own_rates[name]
        # The user's own price is that of the region that they use.
        counts = _without_region(counts)
        nanos, unpriced = min(rates.cost_nanos(usage, counts), _MAX_NANOS), rates.unpriced(usage, counts)
        if charge.service_tier is not None:
            unpriced.append(f"the {charge.service_tier} tier")
        # A missing cache price or search fee leaves the rest of the cost sure.
        is_partial = {*BUCKETS, "web_searches"}.issuperset(unpriced)
        estimated = max(0, nanos - stated.cost_nanos(usage, counts)) if is_partial else nanos
        return Price(nanos, self._version, estimated, rates.saved_nanos(usage, counts), tuple(unpriced))

    def _list_price(self, charge: Charge, usage: Usage, counts: Extras, time_ns: int) -> Price:
        named, prompt = (charge.provider, charge.model or "", charge.route), usage.prompt or 0
        model = self._list.find(named) if charge.model else None
        rates = model and self._list.rates(named, time_ns, charge.service_tier, prompt)
        if model and not rates and not model.doubt and named[1].endswith(":free"):
            return Price(0, model.version)
        if not model or not rates:
            nanos = min(ESTIMATE.cost_nanos(usage, counts), _MAX_NANOS)
            return Price(nanos, "estimate", nanos, ESTIMATE.saved_nanos(usage, counts), ("the model",))
        percent = _region_percent(charge, counts, model.regional_percent, time_ns)
        counts = _without_region(counts)
        unpriced = rates.unpriced(usage, counts)
        if model.doubt:
            unpriced.append(model.doubt)
        if percent is None:
            unpriced.append(extras.REGIONAL)
        if rates.request:
            unpriced.append("a fee for each request, of which the list has only the highest")
        if charge.service_tier is not None and rates == self._list.rates(named, time_ns, None, prompt):
            unpriced.append(f"the {charge.service_tier} tier")
        nanos = min(rates.cost_nanos(usage, counts, percent or 100), _MAX_NANOS)
        saved = rates.saved_nanos(usage, counts, percent or 100)
        return Price(nanos, model.version, nanos if unpriced else 0, saved, tuple(unpriced))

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


def _region_percent(charge: Charge, counts: Extras, regional_percent: int | None, time_ns: int) -> int | None:
    """What a call's region charges, as a percentage of the listed price. None if that is not known."""
    if extras.US_ONLY in counts:
        return _US_ONLY_PERCENT
    model = charge.model or ""
    if "gemini" in model and ("preview" in model or time_ns < _GEMINI_REGIONS_FROM_NS):
        return 100
    if extras.REGIONAL in counts or (charge.route and is_regional(charge.route)):
        return regional_percent
    may_be_regional = charge.route is None and "vertex" in (charge.provider or "")
    return None if may_be_regional and regional_percent != 100 else 100


def _without_region(counts: Extras) -> Extras:
    return {name: count for name, count in counts.items() if name not in (extras.REGIONAL, extras.US_ONLY)}


def _is_local(charge: Charge) -> bool:
    provider = (charge.provider or "").lower()
    if provider not in _LOCAL_PROVIDERS:
        return False
    # Ollama also relays to hosted models, whose names say so.
    if provider.startswith("ollama"):
        is_hosted = (charge.model or "").endswith(("-cloud", ":cloud")) or (charge.route or "").endswith("ollama.com")
        return not is_hosted
    # Many paid hosts run the other servers.
    return provider == "local" or charge.route is None or is_private(charge.route)


def _file_rates(prices: ModelPrices) -> tuple[Rates, Rates]:
    """The rates with missing cache prices and fees guessed, and with them at zero. The difference is an estimate."""
    input_rate, output_rate = per_token(prices.input), per_token(prices.output)
    stated = {name: per_token(price) for name in BUCKETS if (price := getattr(prices, name)) is not None}
    rates = structs.replace(guessed_rates(input_rate, output_rate), **stated)
    missing = tuple(name for name in BUCKETS if name not in stated)
    return (
        structs.replace(rates, others=as_text_rates(input_rate, rates.cache_read), guessed=missing),
        structs.replace(Rates(input_rate, output_rate, 0, 0, 0, web_search=0), **stated),
    )
