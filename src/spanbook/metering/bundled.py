"""Prices from the `genai-prices` package, held to exact matches. Importing this module takes a tenth of a second."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import genai_prices
from genai_prices import types
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

from spanbook.metering.rates import Rates, per_token, without_date
from spanbook.model.records import MINUTE, SECOND

_PROVIDER_IDS = {
    "x_ai": "x-ai",
    "azure.ai.openai": "azure",
    "azure.ai.inference": "azure",
    "az.ai.openai": "azure",
}
# Spellings of the same model, as opposed to a lookalike.
_ALIAS_SUFFIX = re.compile(r"(?:-latest|-v\d+(?::\d+)?|-00\d)$")


class BundledModel:
    version = f"genai-prices {genai_prices.__version__}"

    def __init__(self, info: types.ModelInfo) -> None:
        self.context_window = info.context_window
        self._info = info
        periods = info.prices if isinstance(info.prices, list) else []
        by_hour = any(isinstance(each.constraint, types.TimeOfDateConstraint) for each in periods)
        self.period_ns = MINUTE if by_hour else 24 * 60 * MINUTE
        self.tiers = lru_cache(maxsize=4096)(self._read_tiers)

    def _read_tiers(self, period: int, service_tier: str | None) -> list[tuple[int, Rates]]:
        """Highest first. A tier is a cliff: above its threshold, every token takes its rate."""
        request: Any = service_tier and {
            "service_tier": service_tier,
            "speed": service_tier,
            "processing": service_tier,
        }
        prices = self._info.get_prices(datetime.fromtimestamp(period * self.period_ns // SECOND, UTC), request)
        tiered = [price for price in vars(prices).values() if isinstance(price, types.TieredPrices)]
        thresholds = sorted({-1, *(tier.start for price in tiered for tier in price.tiers)}, reverse=True)
        return [(threshold, _rates_above(prices, threshold)) for threshold in thresholds]


def _rates_above(prices: types.ModelPrice, threshold: int) -> Rates:
    def rate(name: str, otherwise: int = 0) -> int:
        price = getattr(prices, name)
        if isinstance(price, types.TieredPrices):
            price = next((tier.price for tier in reversed(price.tiers) if tier.start <= threshold), price.base)
        return otherwise if price is None else per_token(price)

    input_rate = rate("input_mtok")
    write_rate = rate("cache_write_mtok", input_rate)
    return Rates(
        input_rate,
        rate("output_mtok"),
        rate("cache_read_mtok", input_rate),
        write_rate,
        rate("cache_write_1h_mtok", write_rate),
        web_search=rate("web_searches_kcount") * 1000,
        request=rate("requests_kcount") * 1000,
    )


@lru_cache(maxsize=1024)
def find_model(provider: str | None, model: str, route: str | None) -> BundledModel | None:
    providers = get_snapshot().providers
    for seller, name in _candidates(providers, (provider or "").lower(), model.lower().removeprefix("models/"), route):
        for spelling in (name, without_date(name)):
            info = seller.find_model(spelling, all_providers=providers)
            if info is not None and _is_exact(info, spelling):
                return BundledModel(info)
    return None


def _candidates(
    providers: list[types.Provider], provider: str, model: str, route: str | None
) -> Iterator[tuple[types.Provider, str]]:
    # The host says more than the provider attribute, which names the client library's API.
    seller = next((each for each in providers if route and re.match(each.api_pattern, f"https://{route}/")), None)
    if seller is None and provider:
        seller = find_provider_by_id(providers, _PROVIDER_IDS.get(provider, provider))
        seller = seller or find_provider_by_id(providers, provider.partition(".")[0])
    if seller is not None:
        yield seller, model
        # Any other seller has prices of its own, but these two also name the APIs that gateways speak.
        if seller.id not in ("openai", "anthropic"):
            return
    maker, _, bare_name = model.partition("/")
    if bare_name and (named := find_provider_by_id(providers, maker)) is not None:
        yield named, bare_name
    with suppress(LookupError):
        yield get_snapshot().find_provider(model, None, None), model


def _is_exact(info: types.ModelInfo, model: str) -> bool:
    """The list matches by prefix, which would price `claude-sonnet-4-5-acme-distill` as Sonnet."""
    spellings = {
        model,
        without_date(model),
        _ALIAS_SUFFIX.sub("", model),
        without_date(_ALIAS_SUFFIX.sub("", model)),
    }
    return info.id.lower() in spellings or _names_one_of(info.match, spellings)


def _names_one_of(clause: Any, spellings: set[str]) -> bool:
    if isinstance(clause, types.ClauseOr | types.ClauseAnd):
        parts = clause.or_ if isinstance(clause, types.ClauseOr) else clause.and_
        return any(_names_one_of(part, spellings) for part in parts)
    if isinstance(clause, types.ClauseRegex):
        return any(re.fullmatch(clause.regex, spelling) for spelling in spellings)
    (literal,) = vars(clause).values()
    return literal.lower() in spellings
