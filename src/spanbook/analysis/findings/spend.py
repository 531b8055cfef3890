"""Detectors of problems with the prompt cache, the context window and prices."""

from collections import Counter
from itertools import pairwise

from spanbook.analysis.calls import Call
from spanbook.analysis.context import SHORTEST_CACHE_LIFE_NS, cache_life_ns, is_new_topic
from spanbook.analysis.findings.finding import Evidence, Finding, span_ids
from spanbook.analysis.rows import CallRow
from spanbook.analysis.totals import prompt_size
from spanbook.model import attrs
from spanbook.model.prefix import first_change
from spanbook.model.values import as_count, as_flag
from spanbook.model.wording import counted, duration, listed
from spanbook.pricing.pricer import Pricer

# Providers cache nothing shorter. Some models need the longer figure.
_CACHEABLE_TOKENS = 1024
_SURELY_CACHEABLE_TOKENS = 4096
_PRESSURE_SHARE = 0.65
# At most this many estimated calls are priced again, to name what was missing.
_EXPLAINED_CALLS = 100
# In the order that they take in a prompt.
_PREFIX_PARTS = {attrs.TOOL_DEFINITIONS: "the tool definitions", attrs.SYSTEM_INSTRUCTIONS: "the system prompt"}


def cache_break(evidence: Evidence) -> Finding | None:
    conversations: dict[tuple[int, str], list[Call]] = {}
    for call in evidence.model_calls:
        if _prompt(call) >= _CACHEABLE_TOKENS and not as_flag(call.attributes.get(attrs.HELPER)):
            conversations.setdefault((call.lane, call.name), []).append(call)
    breaks = [pair for calls in conversations.values() for pair in _breaks(calls)]
    if breaks:
        before, after = breaks[0]
        fact = f"{after.name} read {_read(after):,} tokens from the cache, after {_cached(before):,} were cached."
        if len(breaks) > 1:
            fact += f" Hits collapsed {len(breaks):,} times."
        return Finding("cache_break", "medium", fact, span_ids(call for _, call in breaks), _cause(before, after))
    for calls in conversations.values():
        if _never_writes(calls):
            fact = f"{counted(len(calls), 'call')} to {calls[0].name} extended one long prompt, and none was cached."
            hypothesis = "The route never writes to the cache, or the requests do not ask it to."
            return Finding("cache_break", "medium", fact, span_ids(calls), hypothesis)
    return None


def context_pressure(evidence: Evidence) -> Finding | None:
    marked = [span for span in evidence.run.tree.spans if attrs.COMPACTED in span.attributes]
    if compacted := [span.span_id for span in marked if as_flag(span.attributes[attrs.COMPACTED])]:
        fact = f"History was compacted ({counted(len(compacted), 'span')})."
        return Finding("context_pressure", "low", fact, span_ids(compacted), "Earlier detail may have been lost.")
    largest: dict[str, tuple[int, Call]] = {}
    for call in evidence.model_calls:
        if (prompt := _prompt(call)) > (largest[call.name][0] if call.name in largest else 0):
            largest[call.name] = prompt, call
    for prompt, call in largest.values():
        window = as_count(call.attributes.get(attrs.CONTEXT_WINDOW)) or evidence.pricer.context_window(call.charges[-1])
        # A prompt beyond the window shows that the model ran with a larger one.
        if window and window * _PRESSURE_SHARE < prompt <= window:
            fact = f"A prompt of {prompt:,} tokens filled {prompt / window:.0%} of {call.name}'s window."
            return Finding("context_pressure", "low", fact, [call.span.span_id])
    return None


def estimated_usage(evidence: Evidence) -> Finding | None:
    streams = [(call, guess) for call in evidence.rows if call.charges and (guess := call.charges[-1].estimate)]
    if not streams:
        return None
    prompt, output = sum(guess.prompt or 0 for _, guess in streams), sum(guess.output or 0 for _, guess in streams)
    fact = (
        f"{counted(len(streams), 'stream')} reported no usage. Cost is estimated from the text, at about {prompt:,} "
        f"tokens in and {output:,} out, which no count of tokens includes. "
        'To get usage, pass stream_options={"include_usage": True}, or stream_usage=True in LangChain.'
    )
    return Finding("estimated_usage", "low", fact, span_ids(call.span_id for call, _ in streams))


def unpriced_model(evidence: Evidence) -> Finding | None:
    return unpriced_model_of(evidence.rows, evidence.pricer)


def _has_only_estimated_usage(call: CallRow) -> bool:
    return bool(call.charges and call.charges[-1].estimate) and call.price_version != "estimate"


def unpriced_model_of(calls: list[CallRow], pricer: Pricer) -> Finding | None:
    estimated = [call for call in calls if call.estimated_nanos and not _has_only_estimated_usage(call)]
    if not estimated:
        return None
    names = listed([name for name, _ in Counter(call.name for call in estimated).most_common()])
    if any(call.price_version == "estimate" for call in estimated):
        fact = f"No price is known for {names}, so cost is estimated at $3 in and $15 out per million tokens."
    else:
        prices = filter(None, map(pricer.price, estimated[:_EXPLAINED_CALLS]))
        causes = listed(list(dict.fromkeys(name for price in prices for name in price.unpriced)) or ["a part"])
        fact = f"The cost of {names} is an estimate, because there is no firm price for {causes}."
    return Finding("unpriced_model", "low", fact, span_ids(call.span_id for call in estimated))


def usage_mismatch(evidence: Evidence) -> Finding | None:
    if not evidence.run.mismatches:
        return None
    # Vercel's AI SDK 5 gives the whole loop the usage of its last step.
    steps = {usage.known_tokens for call in evidence.model_calls if (usage := call.usage)}
    mismatches = [each for each in evidence.run.mismatches if each.span.scope != "ai" or each.reported not in steps]
    if not mismatches:
        return None
    first = mismatches[0]
    fact = f"{first.span.name} reports {first.reported:,} tokens, but the calls inside it have {first.counted:,}."
    hypothesis = "A call is missing from the trace." if first.reported > first.counted else None
    return Finding("usage_mismatch", "low", fact, span_ids(each.span.span_id for each in mismatches), hypothesis)


def _prompt(call: Call) -> int:
    return prompt_size(call.charges[-1]) or 0


def _read(call: Call) -> int:
    usage = call.last_usage
    return usage.cache_read if usage else 0


def _cached(call: Call) -> int:
    usage = call.last_usage
    return usage.cache_read + usage.cache_write if usage else 0


def _breaks(calls: list[Call]) -> list[tuple[Call, Call]]:
    breaks = []
    warm: Call | None = None
    for call in calls:
        if warm is not None and _read(call) * 10 < _cached(warm) and _could_have_hit(warm, call):
            breaks.append((warm, call))
            warm = None
        if (cached := _cached(call)) >= _CACHEABLE_TOKENS and cached >= _prompt(call) // 2:
            warm = call
    return breaks


def _could_have_hit(warm: Call, call: Call) -> bool:
    """Whether a call could have read what `warm` cached. A shorter prompt, or one sent in parallel, could not."""
    continues = _prompt(call) >= _prompt(warm) and call.start_ns >= (warm.span.end_ns or 0)
    return continues and not is_new_topic(warm, call)


def _changed_parts(before: Call, after: Call) -> list[str]:
    pairs = {label: (before.attributes.get(name), after.attributes.get(name)) for name, label in _PREFIX_PARTS.items()}
    # The start of a fingerprint is the id of its key, and values under two keys cannot be compared.
    changed = [
        label for label, (old, new) in pairs.items() if old and new and old != new and str(old)[:8] == str(new)[:8]
    ]
    if (message := first_change(before.attributes, after.attributes)) is None:
        return changed
    # The whole prefix was seen, so a part that is absent was not sent.
    changed = [label for label, (old, new) in pairs.items() if old != new]
    return changed + ([f"message {message:,} of the conversation"] if message else [])


def _cause(before: Call, after: Call) -> str:
    if changed := _changed_parts(before, after):
        return f"The prompt's prefix changed, in {changed[0]}."
    idle = after.start_ns - before.start_ns
    if idle > cache_life_ns(before.last_usage):
        return f"The cache expired: the call came {duration(idle)} after the one before."
    if first_change(before.attributes, after.attributes) == 0:
        return "The tools, system prompt and earlier messages were the same, so the route lost the cache."
    if all(name in call.attributes for name in _PREFIX_PARTS for call in (before, after)):
        return "The tools and system prompt were the same, so an earlier message changed or the route lost the cache."
    return "The cache had not expired, so the prefix changed or the route lost it. The prefix was not recorded."


def _never_writes(calls: list[Call]) -> bool:
    return (
        len(calls) >= 4
        and all(
            attrs.CACHE_READ_TOKENS in call.attributes
            and not _cached(call)
            and _prompt(call) >= _SURELY_CACHEABLE_TOKENS
            for call in calls
        )
        and all(
            _prompt(before) < _prompt(after)
            and (before.span.end_ns or 0) <= after.start_ns < before.start_ns + SHORTEST_CACHE_LIFE_NS
            and not _changed_parts(before, after)
            for before, after in pairwise(calls)
        )
    )
