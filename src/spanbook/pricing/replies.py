"""What a whole reply says of its bill outside its usage object: tools that the provider ran, and refusals."""

from collections import Counter
from typing import Any

from spanbook.model import attrs
from spanbook.model.message_parts import objects
from spanbook.model.records import Attributes
from spanbook.model.values import as_count, as_list, as_text, dig
from spanbook.pricing import extras
from spanbook.pricing.extras import Extras, add_extras
from spanbook.pricing.usage_reader import Raw, usage_attributes

# Items of a Responses reply, and Anthropic's server tools, that cost only their tokens. Any other may have a fee.
_FREE_ITEMS = frozenset(
    {
        "message", "reasoning", "reasoning_deadline", "compaction", "program", "additional_tools",
        "current_time_reminder", "configuration_update", "function_call", "custom_tool_call", "computer_call",
        "local_shell_call", "apply_patch_call", "tool_search_call", "clock_call", "mcp_call", "mcp_list_tools",
        "mcp_approval_request", "mcp_approval_response",
    }
)  # fmt: skip
_COUNTED_OR_FREE_TOOLS = ("web_search", "web_fetch", "tool_search", "advisor")
# Where other providers show that they searched or ran a tool.
TOOL_TRACES = frozenset(
    {"citations", "search_results", "search_info", "web_search", "executed_tools", "usage_breakdown"}
)
# Whether Anthropic bills a refusal that came before any output, by its category.
_REFUSALS: dict[str | None, Extras] = {
    **{name: {} for name in ("bio", "frontier_llm", "reasoning_extraction")},
    **{name: {extras.WAIVED: 1} for name in ("cyber", "cryptanalysis", "general_harms", None)},
}
_ANSWERS, _FALLBACK = "message", "fallback_message"


def reply_attributes(reply: Raw, usage: Any) -> Attributes:
    """Read a reply's usage object, and what else in the reply is billed. Raises ValueError if there is no usage."""
    if not (found := usage_attributes(usage)):
        raise ValueError("not the usage object of a known provider")
    others: Extras = {name: 1 for name in reply.keys() & TOOL_TRACES if _is_set(reply[name])}
    searches = 0
    if "output" in reply:
        searches = _count_items(reply, others)
    if "candidates" in reply:
        searches = _count_grounding(reply, others)
    for block in objects(reply.get("content")):
        if block.get("type") == "server_tool_use" and not str(block.get("name")).startswith(_COUNTED_OR_FREE_TOOLS):
            others[str(block.get("name"))] = 1
    if reply.get("stop_reason") == "refusal" and found.get(attrs.OUTPUT_TOKENS) == 0:
        others |= _refusal(reply.get("stop_details"))
    if attrs.WEB_SEARCHES in found:  # they are the results of searches that it counted
        others = {name: count for name, count in others.items() if name not in ("citations", "search_results")}
    elif searches:
        found[attrs.WEB_SEARCHES] = searches
    add_extras(found, others)
    return found


def inner_calls(usage: Any, content: Any = None) -> list[tuple[int, Raw, Attributes]]:
    """The place, entry and usage of each call that Anthropic made within a reply, and left out of its counts.

    They are compactions, advice, and the attempts of models that declined. `content` holds the reply's blocks.
    """
    if not isinstance(usage, dict) or not (entries := usage.get("iterations")):
        return []
    entries = objects(entries)
    served = next((each for each in entries if each.get("type") == _FALLBACK), None)
    # The output of each model that declined, in order. A block that gives the reason follows each.
    declined = Counter[str]()
    for each in entries if served is not None else ():
        if each.get("type") == _ANSWERS and each.get("model") != dig(served, "model"):
            declined[str(each.get("model"))] += as_count(each.get("output_tokens")) or 0
    reasons = [block.get("trigger") for block in objects(content) if block.get("type") == "fallback"]
    reason_of = dict(zip(declined, reasons, strict=False))
    calls = []
    for place, each in enumerate(entries):
        model, is_answer = str(each.get("model")), each.get("type") == _ANSWERS
        is_left_out = each.get("type") != _FALLBACK and (not is_answer or model in declined)
        if is_left_out and (found := usage_attributes(each)):
            add_extras(found, _refusal(reason_of.get(model)) if is_answer and not declined[model] else {})
            calls.append((place, each, found))
    return calls


def is_billed_search(action: Any) -> bool:
    """Whether an action of OpenAI's web search has a fee. Opening a page or looking in one has none."""
    return dig(action, "type") in (None, "search")


def _refusal(details: Any) -> Extras:
    unsure: Extras = {extras.MAYBE_WAIVED: 1}
    return _REFUSALS.get(as_text(details.get("category")), unsure) if isinstance(details, dict) else unsure


def _count_items(reply: Raw, others: Extras) -> int:
    """Note the tools in a Responses reply that have a fee. Returns the number of web searches."""
    searches = 0
    for item in objects(reply["output"]):
        kind = as_text(item.get("type")) or "message"
        if kind == "web_search_call":
            if item.get("status") != "failed" and is_billed_search(item.get("action")):
                searches += 1
        elif kind == "file_search_call":
            others[extras.FILE_SEARCHES] = others.get(extras.FILE_SEARCHES, 0) + int(item.get("status") != "failed")
        elif kind == "shell_call" and dig(item, "environment", "type") in (None, "local"):
            continue
        elif kind not in _FREE_ITEMS and not kind.endswith("_output"):
            others[kind] = others.get(kind, 0) + 1
    if isinstance(billed := reply.get("tool_usage"), dict):
        others |= {f"tool_usage.{name}": 1 for name, use in billed.items() if name != "web_search" and _any_count(use)}
        if (count := as_count(dig(billed, "web_search", "num_requests"))) is not None:
            searches = count
    is_preview = any(str(tool.get("type")).startswith("web_search_preview") for tool in objects(reply.get("tools")))
    if searches and is_preview and str(reply.get("model")).startswith("gpt-4"):
        others["web_search_preview"] = 1  # costlier than the listed search, on models that do not reason
    return searches


def _count_grounding(reply: Raw, others: Extras) -> int:
    """Note what a Gemini reply was grounded in. Returns the number of web searches."""
    queries: set[str] = set()
    for candidate in objects(reply["candidates"]):
        grounding = candidate.get("groundingMetadata") or candidate.get("grounding_metadata")
        for name, value in grounding.items() if isinstance(grounding, dict) else ():
            name = name.replace("_", "").lower()
            if name == "websearchqueries":
                queries.update(filter(None, map(as_text, as_list(value))))
            elif name.endswith("queries") and value:
                others["grounding"] = 1
            elif name == "groundingchunks":
                sources = {source for chunk in objects(value) for source, given in chunk.items() if given}
                others |= {f"grounding.{source}": 1 for source in sources - {"web"}}
    return len(queries)


def _is_set(trace: Any) -> bool:
    return any(trace.values()) if isinstance(trace, dict) else bool(trace)


def _any_count(use: Any) -> bool:
    return any(as_count(each) for each in use.values()) if isinstance(use, dict) else bool(use)
