"""Any provider's usage object as the standard usage attributes, checked against the provider's own total."""

from typing import Any

from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.values import as_count, as_list, as_number, as_text, dig
from spanbook.pricing import extras
from spanbook.pricing.extras import Extras
from spanbook.pricing.usage_fields import COUNTS, FACTS, IGNORED, meanings_under

Raw = dict[str, Any]

# In a list of breakdowns, the keys that say what an entry counts, and those that hold its count.
_LABELS = ("modality", "ttl", "type")
_AMOUNTS = ("tokenCount", "token_count", "tokens", "inputTokens", "count")
_DEEPEST = 4
_TICKS_PER_USD = 10**10


def merge_usage(earlier: Any, later: Any) -> Any:
    """Merge a stream's usage objects, which are cumulative: a later value replaces an earlier one, unless null."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: merge_usage(earlier.get(key), value) for key, value in later.items()}
    return earlier if later is None else later


def usage_attributes(raw: Any) -> Attributes:
    """Read a provider's usage object. The result is empty if it has neither an input nor an output count."""
    fields: Raw = {}
    others: Extras = {}
    if isinstance(raw, dict):
        _sort_fields(raw, "", fields, others, _DEEPEST)
    get = fields.get
    prompt = get("input", get("bare_input"))
    if prompt is None and "output" not in fields:
        return {}
    _fix_quirks(raw, fields, others)
    read, write = get("read", get("read_apart")), get("write", get("write_apart", get("write_1h")))
    found: Attributes = {}
    for name, value in (
        (attrs.INPUT_TOKENS, None if prompt is None else prompt + get("tool_input", 0)),
        (attrs.OUTPUT_TOKENS, get("output")),
        (attrs.CACHE_READ_TOKENS, read or get("read_apart", read)),
        (attrs.CACHE_WRITE_TOKENS, write or get("write_apart", write)),
        (attrs.CACHE_WRITE_1H_TOKENS, get("write_1h") or None),
        (attrs.REASONING_TOKENS, get("reasoning", get("reasoning_apart"))),
        (attrs.WEB_SEARCHES, get("searches") or None),
        (attrs.RAW_USAGE, raw),
        (attrs.REPORTED_USD, _reported_usd(fields) if "usd" in fields or "usd_ticks" in fields else None),
        (attrs.SERVICE_TIER, service_tier(get("speed")) or service_tier(get("tier"))),
    ):
        if value is not None:
            found[name] = value
    if "region" in fields:
        others |= region_extras(fields["region"])
    if others:
        found[attrs.USAGE_EXTRAS] = others
    spelled_apart = "read_apart" in fields or ("write_apart" in fields and "read" not in fields)
    cache_apart = spelled_apart and "input" not in fields and "input_tokens_details" not in raw
    reconcile(found, get("total"), cache_apart=cache_apart, reasoning_apart="reasoning_apart" in fields)
    return found


def reconcile(
    counts: Attributes, total: int | None, *, cache_apart: bool = False, reasoning_apart: bool = False
) -> None:
    """Make the input count include the cache and the output count the reasoning, and mark counts that do not add up.

    The flags say what the sender usually leaves out of them. Its total, if it gives one, says what it did this time.
    """
    get = counts.get
    prompt, output = as_count(get(attrs.INPUT_TOKENS)), as_count(get(attrs.OUTPUT_TOKENS))
    reasoning, read, write = get(attrs.REASONING_TOKENS), get(attrs.CACHE_READ_TOKENS), get(attrs.CACHE_WRITE_TOKENS)
    reasoning, cached = _count_or_zero(reasoning), _count_or_zero(read) + _count_or_zero(write)
    # No part is larger than its whole.
    more_input = cached if cache_apart or cached > (prompt or 0) else 0
    more_output = reasoning if reasoning_apart or reasoning > (output or 0) else 0
    if total and prompt is not None and output is not None:
        gap = total - prompt - output
        if gap != more_input + more_output:
            for_input = (cached,) if more_input else (0, cached)
            for_output = (reasoning,) if reasoning > output else (0, reasoning)
            if fitting := [(one, other) for one in for_input for other in for_output if one + other == gap]:
                more_input, more_output = fitting[0]
            elif not (cached > prompt and gap in for_output):  # else it is the total that leaves the cache out
                extras.add_extras(counts, {extras.UNRECONCILED: 1})
    if more_input and prompt is not None:
        counts[attrs.INPUT_TOKENS] = prompt + more_input
    if more_output and output is not None:
        counts[attrs.OUTPUT_TOKENS] = output + more_output


def region_extras(region: object) -> Extras:
    """The extra for where Anthropic says that a call ran, if that may cost more."""
    if not region or region in ("global", "not_available"):
        return {}
    return {extras.US_ONLY if region == "us" else "inference_geo": 1}


def service_tier(name: object) -> str | None:
    """A tier by its commonest name. None for the standard one."""
    if name is None or name == "standard":
        return None
    tier = (as_text(name) or "").lower().rpartition(".")[2].removeprefix("on_demand").strip("_")
    is_standard = tier in ("", "default", "standard", "standard_only", "normal", "auto") or tier.endswith("unspecified")
    return None if is_standard else tier


def _count_or_zero(value: object) -> int:
    return (as_count(value) or 0) if value else 0


def _fix_quirks(raw: Raw, fields: Raw, others: Extras) -> None:
    """Bring the counts of providers that have ways of their own into line with the rest."""
    get = fields.get
    if "billed_units" in raw:
        fields.pop("read", None)  # Cohere's is part of a count that it does not bill
    if (entries := raw.get("iterations")) and any(dig(each, "type") != "message" for each in as_list(entries)):
        others[extras.INNER_CALLS] = 1
    if "total" in fields or "reasoning_apart" in fields:
        fields.setdefault("output", 0)  # Gemini leaves out a count of zero, and embeddings have none
    if not get("total") or "input" not in fields or "completion_tokens" not in raw:
        return
    gap = fields["total"] - fields["input"] - fields["output"]
    if extras.CITATIONS in others and not gap:
        fields["total"] += get("reasoning", 0)  # Perplexity leaves reasoning out of its total too
    elif gap > 0 and not any(map(get, ("reasoning", "reasoning_apart", "read_apart", "write_apart"))):
        if gap == get("read", 0) + get("write", 0):
            return
        # Gemini's endpoint for OpenAI's clients shows its thoughts only in the total.
        fields["reasoning_apart"] = others[extras.UNEXPLAINED] = gap
        fields.pop("reasoning", None)


def _sort_fields(raw: Raw, prefix: str, fields: Raw, others: Extras, depth: int) -> None:
    """Put each field that has a role in `fields`, and each other that is set and may cost in `others`."""
    meanings = meanings_under(prefix)
    for key, value in raw.items():
        if (meaning := meanings[key]) == IGNORED:
            continue
        if meaning in COUNTS and (count := as_count(value)) is not None:
            # Some providers give a count in two spellings, of which one may be a placeholder.
            if meaning not in fields or count > fields[meaning]:
                fields[meaning] = count
        elif not (value or (meaning in FACTS and value is not None)):
            continue
        elif type(value) is dict and depth:
            _sort_fields(value, f"{prefix}{key}.", fields, others, depth - 1)
        elif type(value) is list and depth:
            for entry in value:
                _sort_fields(_as_field(entry), f"{prefix}{key}.", fields, others, depth - 1)
        elif meaning in FACTS:
            fields[meaning] = value
        elif (amount := as_number(value)) != 0 and len(others) < extras.MOST:
            name = f"{prefix}{key}" if meaning is None or meaning in COUNTS else meaning
            others[name] = others.get(name, 0) + (1 if amount is None else amount)


def _as_field(entry: Any) -> Raw:
    """An entry of a breakdown, such as a modality and its count, as one field."""
    if not isinstance(entry, dict):
        return {"item": entry}
    amount = next((entry[key] for key in _AMOUNTS if key in entry), None)
    label = next((entry[key] for key in _LABELS if entry.get(key)), None)
    if label is None:
        return entry if amount is None else {"text": amount}
    return {str(label).rpartition(".")[2]: amount if amount is not None or len(entry) == 1 else 1}


def _reported_usd(fields: Raw) -> float | None:
    if type(ticks := fields.get("usd_ticks")) is int and 0 <= ticks < 2**63:
        return ticks / _TICKS_PER_USD
    cost = as_number(fields.get("usd")) if str(fields.get("currency", "usd")).lower() == "usd" else None
    if cost is None or not fields.get("own_key"):
        return cost
    # With the user's own provider key, OpenRouter's `cost` is only its fee.
    upstream = as_number(fields.get("upstream_usd"))
    return None if upstream is None else cost + upstream
