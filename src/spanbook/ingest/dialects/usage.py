"""A model call's usage and cost attributes that have no standard name, read as the fields of a usage object."""

from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.values import as_count, as_number, as_structure, dig
from spanbook.pricing.extras import MOST, Extras, add_extras
from spanbook.pricing.usage_fields import IGNORED, ROLES, meaning_of
from spanbook.pricing.usage_reader import reconcile, region_extras

_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "anthropic.usage.")
_STANDARD = frozenset(
    {
        attrs.INPUT_TOKENS, attrs.OUTPUT_TOKENS, attrs.TOTAL_TOKENS, attrs.CACHE_READ_TOKENS, attrs.CACHE_WRITE_TOKENS,
        attrs.REASONING_TOKENS,
    }
)  # fmt: skip
_PARTS = {
    "read": attrs.CACHE_READ_TOKENS,
    "write": attrs.CACHE_WRITE_TOKENS,
    "write_1h": attrs.CACHE_WRITE_1H_TOKENS,
    "reasoning": attrs.REASONING_TOKENS,
    "searches": attrs.WEB_SEARCHES,
}
# Where a sender puts the cost that it worked out, and the key of the total if it is a breakdown.
_COSTS = {
    "gen_ai.usage.cost": (),
    "gen_ai.usage.total_cost": (),
    "gen_ai.cost.total_cost": (),
    "llm.cost.total": (),
    "langfuse.observation.cost_details": ("total",),
}
_WATCHED = (*_PREFIXES, *_COSTS)


def note_usage(attributes: Attributes) -> None:
    """Take in what else bears on a call's price, and check its counts against the sender's total."""
    if names := [name for name in attributes if name.startswith(_WATCHED) and name not in _STANDARD]:
        _read_others(attributes, names)
    if attrs.TOTAL_TOKENS in attributes or attrs.REASONING_TOKENS in attributes:
        reconcile(attributes, as_count(attributes.get(attrs.TOTAL_TOKENS)))


def _read_others(attributes: Attributes, names: list[str]) -> None:
    others: Extras = {}
    for name in names:
        value = attributes[name]
        if name in _COSTS and (usd := as_number(dig(as_structure(value), *_COSTS[name]))):
            attributes.setdefault(attrs.LOGGED_USD, usd)
        # The provider's own object says all that these do, and more exactly.
        if "cost" in name or attrs.RAW_USAGE in attributes:
            continue
        field = name.split(".", 2)[2].removeprefix("details.")
        meaning = meaning_of(field)
        if meaning == "tier":
            attributes.setdefault(attrs.SERVICE_TIER, value)
        elif meaning == "region":
            others |= region_extras(value)
        elif not (amount := as_number(value)):
            continue
        elif meaning in _PARTS:
            attributes.setdefault(_PARTS[meaning], value)
        elif meaning != IGNORED and meaning not in ROLES and len(others) < MOST:
            # A sender may give one count under two names.
            others[meaning or field] = max(amount, others.get(meaning or field, 0))
    add_extras(attributes, others)
