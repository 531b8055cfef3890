"""Which entry of the `genai-prices` list a call is priced by, and how sure that is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from genai_prices import types
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

from spanbook.pricing.rates import without_date

_PROVIDER_IDS = {
    "x_ai": "x-ai",
    "azure.ai.openai": "azure",
    "azure.ai.inference": "azure",
    "az.ai.openai": "azure",
    "azure_ai": "azure",
    "fireworks_ai": "fireworks",
    "togetherai": "together",
    "z-ai": "zai",
}
# Hosts that the list's patterns miss.
_HOSTS = {
    r"api\.together\.ai": "together",
    r"bedrock[\w.-]*\.(?:amazonaws\.com|api\.aws)": "aws",
    r".+\.(?:models|inference)\.ai\.azure\.com": "azure",
    r".+\.mistral\.ai": "mistral",
    r".+\.api\.x\.ai": "x-ai",
    r"api\.cloudflare\.com": "cloudflare",
    r".+\.(?:databricks\.com|azuredatabricks\.net)": "databricks",
}
# These also name the APIs that gateways and other sellers speak.
_API_NAMES = ("openai", "anthropic")
# Makers whose models cost the same wherever they are bought. Anyone may serve an open model, at any price.
_CLOSED_MAKERS = ("openai", "anthropic", "google", "x-ai", "voyageai")
_OPEN_MAKERS = ("deepseek", "mistral", "moonshotai", "zai", "zhipuai", "minimax", "meta", "cohere", "arcee")
_OPEN_MODELS = re.compile("gpt-oss|gemma")
# Spellings of the same model, as opposed to a lookalike.
_ALIAS_SUFFIX = re.compile(r"(?:-latest|(?:-v\d+)?:\d+|-v\d+|-00\d)$")
_BEDROCK_ID = re.compile(r"(?:(?P<area>global|us|us-gov|eu|apac|au|jp|ca|in)\.)?(?P<bare>[a-z]+\.[a-z].+)")
_BEDROCK_ARN = re.compile(r"^arn:[\w-]+:bedrock:[^/]*:(?:foundation-model|inference-profile)/")


class Listing(NamedTuple):
    seller: types.Provider
    info: types.ModelInfo
    # Why the call may have cost something else.
    doubt: str | None
    is_lookalike: bool = False


def find_listing(provider: str, model: str, route: str | None) -> Listing | None:
    """The entry with the model's own name if there is one, or else the first that looks like it."""
    providers, lookalike = get_snapshot().providers, None
    for seller, name, is_sure in _candidates(providers, provider.lower(), model.lower(), route):
        name = _BEDROCK_ARN.sub("", name).removeprefix("models/")
        for spelling in (name, without_date(name)):
            if (info := seller.find_model(spelling, all_providers=providers)) is None:
                continue
            if _is_exact(info, spelling):
                doubt = _doubt(seller, info, name, route) if is_sure else "an open model on an unknown host"
                return Listing(seller, info, doubt)
            lookalike = lookalike or Listing(seller, info, f"a name that only resembles {info.id}", True)
    return lookalike


def _candidates(
    providers: list[types.Provider], provider: str, model: str, route: str | None
) -> Iterator[tuple[types.Provider, str, bool]]:
    """Who may have sold the call, the model's name there, and whether that seller's price is sure to apply."""

    def named(name: str) -> types.Provider | None:
        return find_provider_by_id(providers, _PROVIDER_IDS.get(name, name))

    def is_closed(seller: types.Provider) -> bool:
        return seller.id not in _OPEN_MAKERS and not (seller.id in _CLOSED_MAKERS and _OPEN_MODELS.search(model))

    # The host says more than the provider attribute, which names the client library's API.
    host = _seller_at(providers, route) if route else None
    seller = host or (provider and (named(provider) or named(provider.partition(".")[0])))
    prefix, _, bare_name = model.partition("/")
    router = named(prefix) if bare_name else None
    if seller:
        is_sure = host is not None or is_closed(seller) or (route is None and seller.id not in _API_NAMES)
        yield seller, model, is_sure
        if router is seller or (router and seller.id == "google"):
            yield seller, bare_name, is_sure
        if seller.id not in _API_NAMES:
            return
    if router is not None:
        # To LiteLLM the prefix is the seller. To other gateways it may be only the maker.
        yield router, bare_name, is_closed(router) or provider == "litellm"
    if (model.startswith("arn:") or _BEDROCK_ID.fullmatch(model)) and (bedrock := named("aws")):
        yield bedrock, model, True
    with suppress(LookupError):
        maker = get_snapshot().find_provider(model, None, None)
        yield maker, model, is_closed(maker)
    # Embeddings and fine-tuned models have names that do not say whose they are.
    for maker in providers:
        if maker.id in (*_CLOSED_MAKERS, "cohere"):
            yield maker, model, is_closed(maker)


def _seller_at(providers: list[types.Provider], host: str) -> types.Provider | None:
    known = next((name for pattern, name in _HOSTS.items() if re.fullmatch(pattern, host)), None)
    url = f"https://{host}/"
    return next((each for each in providers if each.id == known or re.match(each.api_pattern, url)), None)


def _doubt(seller: types.Provider, info: types.ModelInfo, model: str, route: str | None) -> str | None:
    """What the seller may charge for that the listed price leaves out."""
    if seller.id == "azure":
        return "an Azure deployment, which may not be a global one"
    if info.id.startswith("gpt-") and "-search-" in info.id:
        return "the searches of a search model"
    if seller.id != "aws":
        return None
    # Bedrock's listed prices are those of its US regions. Only models with a global price cost the same elsewhere.
    area = (match := _BEDROCK_ID.fullmatch(model)) and match["area"]
    region = re.search(r"\.([a-z]{2}(?:-gov)?)-[a-z]+-\d\.", route or "")
    areas = {area or "us", region[1] if region else "us"}
    is_same = areas <= {"us", "global"} or ("us-gov" not in areas and info.id.startswith(("global.", "regional.")))
    return None if is_same else "a region with prices of its own"


def _is_exact(info: types.ModelInfo, model: str) -> bool:
    """The list matches by prefix, which would price `claude-sonnet-4-5-acme-distill` as Sonnet."""
    names = {model}
    if bedrock := _BEDROCK_ID.fullmatch(model):
        names.add(bedrock["bare"])
    if model.startswith("ft:"):
        return info.id.startswith("ft:")
    names |= {_ALIAS_SUFFIX.sub("", name) for name in names}
    names |= set(map(without_date, names))
    return info.id.lower() in names or _names_one_of(info.match, names)


def _names_one_of(clause: Any, spellings: set[str]) -> bool:
    if isinstance(clause, types.ClauseOr | types.ClauseAnd):
        parts = clause.or_ if isinstance(clause, types.ClauseOr) else clause.and_
        return any(_names_one_of(part, spellings) for part in parts)
    if isinstance(clause, types.ClauseRegex):
        return any(re.fullmatch(clause.regex, spelling) for spelling in spellings)
    (literal,) = vars(clause).values()
    return literal.lower() in spellings
