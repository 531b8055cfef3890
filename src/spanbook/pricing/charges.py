"""What one attempt at a model call is billed on."""

from msgspec import Struct, structs

from spanbook.model import attrs
from spanbook.model.records import NANOS_PER_DOLLAR, Attributes
from spanbook.model.values import as_count, as_flag, as_number, as_structure, as_text
from spanbook.pricing import extras
from spanbook.pricing.usage import Usage
from spanbook.pricing.usage_reader import service_tier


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
    extras: tuple[tuple[str, float], ...] = ()
    # What the agent or its instrumentation worked out, from prices of its own.
    logged_nanos: int | None = None
    # For a stream without usage: tokens guessed from its text. They give an estimate of cost, and are in no count.
    estimate: Usage | None = None


def read_charge(attributes: Attributes, usage: Usage | None) -> Charge:
    """Read what an attempt is billed on. `attributes` may merge several copies, and `usage` is the believed one's."""
    cached = attrs.CACHED_LOCALLY in attributes and bool(as_flag(attributes[attrs.CACHED_LOCALLY]))
    if attrs.WEB_SEARCHES in attributes and usage is not None and not usage.web_searches:
        usage = structs.replace(usage, web_searches=max(0, as_count(attributes[attrs.WEB_SEARCHES]) or 0))
    model, asked = as_text(attributes.get(attrs.RESPONSE_MODEL)), as_text(attributes.get(attrs.REQUEST_MODEL))
    others = _extras(attributes[attrs.USAGE_EXTRAS]) if attrs.USAGE_EXTRAS in attributes else ()
    if others and attrs.CACHE_WRITE_TOKENS in attributes:
        # Another copy of the call has reported them.
        others = tuple(each for each in others if each[0] != extras.UNREPORTED_WRITES)
    if others and attrs.NEARNESS in attributes:
        # The usage is that of a copy that saw the reply itself.
        others = tuple(each for each in others if each[0] != extras.OVERSTATED_OUTPUT)
    if model and asked and model != asked:
        # Bedrock's price depends on a prefix that its replies leave out.
        if f".{model}" in asked or (".anthropic." in asked and "." not in model):
            model = asked
        elif asked.startswith("arn:") and ":application-inference-profile/" in asked:
            others += (("application_inference_profile", 1.0),)
    tier = service_tier(attributes.get(attrs.SERVICE_TIER))
    if attrs.SERVICE_TIER not in attributes and (tier := service_tier(attributes.get(attrs.ASKED_TIER))):
        others += ((extras.UNCONFIRMED_TIER, 1.0),)
    return Charge(
        Usage(0, 0) if cached else usage,
        model or asked,
        as_text(attributes.get(attrs.PROVIDER)),
        as_text(attributes.get(attrs.ROUTE)),
        tier,
        _nanos(attributes[attrs.REPORTED_USD]) if attrs.REPORTED_USD in attributes else None,
        cached,
        others,
        _logged_nanos(attributes) if attrs.LOGGED_USD in attributes else None,
        _estimate(attributes) if usage is None and attrs.ESTIMATED_INPUT_TOKENS in attributes else None,
    )


def _logged_nanos(attributes: Attributes) -> int | None:
    """The cost that a log gives. It is ignored if the reply itself was seen, and a zero means that it had no price."""
    if attributes.get(attrs.NEARNESS) == attrs.AT_THE_WIRE:
        return None
    return _nanos(attributes[attrs.LOGGED_USD]) or None


def _estimate(attributes: Attributes) -> Usage:
    prompt, output = attributes[attrs.ESTIMATED_INPUT_TOKENS], attributes.get(attrs.ESTIMATED_OUTPUT_TOKENS)
    return Usage(max(0, as_count(prompt) or 0), max(0, as_count(output) or 0))


def _nanos(usd: object) -> int | None:
    number = as_number(usd)
    return None if number is None or not 0 <= number < 10**6 else round(number * NANOS_PER_DOLLAR)


def _extras(value: object) -> tuple[tuple[str, float], ...]:
    given = as_structure(value)
    amounts = [(str(name), as_number(each)) for name, each in given.items()] if isinstance(given, dict) else []
    return tuple(sorted((name, amount) for name, amount in amounts if amount and amount > 0)[: 2 * extras.MOST])
