"""Each provider's usage object, recognised by its shape, as the standard usage attributes."""

from typing import Any

from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.values import as_count, as_list, as_number, dig

Raw = dict[str, Any]

_INNER_CALLS = ("advisor_message", "compaction")


def merge_usage(earlier: Any, later: Any) -> Any:
    """Stream usage is cumulative: a later value replaces an earlier one, and null replaces nothing."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: merge_usage(earlier.get(key), value) for key, value in later.items()}
    return earlier if later is None else later


def usage_attributes(raw: Any, earlier: Any = None) -> Attributes:
    """Raises ValueError for an object that is no provider's usage."""
    raw = merge_usage(earlier, raw)
    if isinstance(raw, dict):
        for marks, read in _SHAPES:
            if any(raw.get(mark) is not None for mark in marks):
                found = read(raw) | {attrs.RAW_USAGE: raw}
                return {name: value for name, value in found.items() if value is not None}
    raise ValueError("not the usage object of a known provider")


def inner_calls(raw: Any) -> list[tuple[int, Raw]]:
    """The place and usage of each call that Anthropic made within a response, and left out of its counts."""
    iterations = enumerate(as_list(raw.get("iterations")) if isinstance(raw, dict) else ())
    return [(place, each) for place, each in iterations if isinstance(each, dict) and each.get("type") in _INNER_CALLS]


def _count(raw: Any, *path: str) -> int | None:
    return as_count(dig(raw, *path))


def _plus(main: int | None, *parts: int | None) -> int | None:
    return None if main is None else main + sum(part or 0 for part in parts)


def _openai(raw: Raw, prompt: str, output: str) -> Attributes:
    cached = _count(raw, f"{prompt}_details", "cached_tokens")
    return {
        attrs.INPUT_TOKENS: _count(raw, prompt),
        attrs.OUTPUT_TOKENS: _count(raw, output),
        # DeepSeek gives the same count in both places.
        attrs.CACHE_READ_TOKENS: _count(raw, "prompt_cache_hit_tokens") if cached is None else cached,
        attrs.CACHE_WRITE_TOKENS: _count(raw, f"{prompt}_details", "cache_write_tokens"),
        attrs.REASONING_TOKENS: _count(raw, f"{output}_details", "reasoning_tokens"),
        attrs.REPORTED_USD: _openrouter_charge(raw),
    }


def _openrouter_charge(raw: Raw) -> float | None:
    cost = as_number(raw.get("cost"))
    if cost is None or not raw.get("is_byok"):
        return cost
    # With the user's own provider key, `cost` is only OpenRouter's fee.
    upstream = as_number(dig(raw, "cost_details", "upstream_inference_cost"))
    return None if upstream is None else cost + upstream


def _anthropic(raw: Raw) -> Attributes:
    read, write = _count(raw, "cache_read_input_tokens"), _count(raw, "cache_creation_input_tokens")
    tier = "fast" if raw.get("speed") == "fast" else raw.get("service_tier")
    return {
        attrs.INPUT_TOKENS: _plus(_count(raw, "input_tokens"), read, write),
        attrs.OUTPUT_TOKENS: _count(raw, "output_tokens"),
        attrs.CACHE_READ_TOKENS: read,
        attrs.CACHE_WRITE_TOKENS: write,
        attrs.CACHE_WRITE_1H_TOKENS: _count(raw, "cache_creation", "ephemeral_1h_input_tokens") or None,
        attrs.REASONING_TOKENS: _count(raw, "output_tokens_details", "thinking_tokens"),
        attrs.WEB_SEARCHES: _count(raw, "server_tool_use", "web_search_requests") or None,
        attrs.SERVICE_TIER: None if tier == "standard" else tier,
    }


def _bedrock(raw: Raw) -> Attributes:
    read, write = _count(raw, "cacheReadInputTokens"), _count(raw, "cacheWriteInputTokens")
    hourly = [each for each in as_list(raw.get("cacheDetails")) if isinstance(each, dict) and each.get("ttl") == "1h"]
    return {
        attrs.INPUT_TOKENS: _plus(_count(raw, "inputTokens"), read, write),
        attrs.OUTPUT_TOKENS: _count(raw, "outputTokens"),
        attrs.CACHE_READ_TOKENS: read,
        attrs.CACHE_WRITE_TOKENS: write,
        attrs.CACHE_WRITE_1H_TOKENS: sum(_count(each, "inputTokens") or 0 for each in hourly) or None,
    }


def _gemini(raw: Raw) -> Attributes:
    # The API writes camelCase and its Python client snake_case.
    counts = {key.replace("_", "").lower(): as_count(value) for key, value in raw.items()}
    answer, thoughts = counts.get("candidatestokencount"), counts.get("thoughtstokencount")
    if answer is None and (thoughts is not None or counts.get("totaltokencount") is not None):
        answer = 0  # the API leaves out a count of zero
    return {
        attrs.INPUT_TOKENS: _plus(counts.get("prompttokencount"), counts.get("tooluseprompttokencount")),
        attrs.OUTPUT_TOKENS: _plus(answer, thoughts),
        attrs.CACHE_READ_TOKENS: counts.get("cachedcontenttokencount"),
        attrs.REASONING_TOKENS: thoughts,
    }


_SHAPES = (
    (("prompt_tokens", "completion_tokens"), lambda raw: _openai(raw, "prompt_tokens", "completion_tokens")),
    (("input_tokens_details",), lambda raw: _openai(raw, "input_tokens", "output_tokens")),
    (("input_tokens", "output_tokens"), _anthropic),
    (("inputTokens", "outputTokens"), _bedrock),
    (("promptTokenCount", "prompt_token_count", "candidatesTokenCount", "candidates_token_count"), _gemini),
)
