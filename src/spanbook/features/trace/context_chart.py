"""The charts of each model call's prompt: how much came from the cache, and what it holds."""

from collections.abc import Callable
from typing import Any

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.context import BYTES_PER_TOKEN, History, find_histories
from spanbook.analysis.waste.definitions import definition_tokens
from spanbook.features.shared.charts import Chart, Datum, chart, column_ticks
from spanbook.features.trace import wording
from spanbook.features.trace.show import Node
from spanbook.features.trace.waterfall import Waterfall
from spanbook.model import attrs
from spanbook.model.values import as_count

_MOST_COLUMNS = 120
_MOST_TICKS = 4
# The colour of each part of a prompt.
_PARTS = {
    "instructions": "good", "tool definitions": "wait", "instructions and tools": "soft",
    "tool calls": "llm", "results": "tool", "conversation": "person",
}  # fmt: skip


def context_chart(waterfall: Waterfall, span_url: Callable[[str], str]) -> tuple[Chart | None, int]:
    """The chart, and how many calls each column covers. Of several, it shows the one with the largest prompt."""
    calls = [waterfall.tree.spans[number] for number in waterfall.model_calls]
    stride = max(1, -(-len(calls) // _MOST_COLUMNS))
    data, labels = [], []
    for place, first in enumerate(range(0, len(calls), stride)):
        number = max(range(first, min(first + stride, len(calls))), key=lambda each: _prompt(calls[each]))
        call = calls[number]
        assert call.tokens is not None
        sizes = [call.tokens.cache_read, call.tokens.cache_write, call.tokens.uncached_input]
        labels.append(f"call {number + 1:,}")
        tip = [f"Call {number + 1:,} · {call.name}", *wording.call_tokens(call.tokens)]
        data.append(Datum(place, place + 1, sizes, tip, span_url(call.span)))
    ticks = column_ticks(data, labels, _MOST_TICKS)
    drawn = chart(data, ["cached", "written", "llm"], lambda value: f"{value:,.0f}", stacked=True, ticks=ticks)
    return drawn, stride


def contents_chart(run: CallTree, span_url: Callable[[str], str]) -> dict[str, Any]:
    """The chart of what fills the prompts, its legend, and how many calls each column covers."""
    histories = find_histories(run)
    prompts = sorted((each for history in histories for each in history), key=lambda each: each.call.start_ns)
    parts = {number: sizes for history in histories for number, sizes in _parts(run, history).items()}
    legend = [name for name in _PARTS if any(name in sizes for sizes in parts.values())]
    stride = max(1, -(-len(prompts) // _MOST_COLUMNS))
    data, labels = [], []
    for place, first in enumerate(range(0, len(prompts), stride)):
        number = max(range(first, min(first + stride, len(prompts))), key=lambda each: prompts[each].size)
        prompt = prompts[number]
        held = parts[prompt.call.number]
        labels.append(f"call {number + 1:,}")
        tip = [f"Call {number + 1:,} · {prompt.call.name}", *(f"{name} {size:,}" for name, size in held.items())]
        sizes = [held.get(name, 0) for name in legend]
        data.append(Datum(place, place + 1, sizes, tip, span_url(prompt.call.span.span_id)))
    if len(data) < 2 or any(prompt.is_averaged for prompt in prompts):
        return {}
    ticks = column_ticks(data, labels, _MOST_TICKS)
    drawn = chart(data, [_PARTS[name] for name in legend], lambda value: f"{value:,.0f}", stacked=True, ticks=ticks)
    return {"chart": drawn, "legend": legend, "stride": stride}


def _parts(run: CallTree, history: History) -> dict[int, dict[str, int]]:
    """The tokens in each part of each prompt, by the number of its call."""
    whole, tools = history[0].preamble, _tool_definitions(run, history)
    setup = {"instructions and tools": whole}
    if tools is not None:
        setup = {"instructions": whole - tools, "tool definitions": tools}
    return {
        each.call.number: setup
        | {"tool calls": each.tool_calls, "results": each.results, "conversation": each.conversation}
        for each in history
    }


def _tool_definitions(run: CallTree, history: History) -> int | None:
    """How many tokens of the preamble define tools. None if the source does not tell."""
    if (defined := definition_tokens(history)) is not None:
        return sum(defined.values())
    first, outcome = history[0], run.outcome
    length = as_count(outcome.head.attributes.get(attrs.TOOLS_LENGTH))
    if length is None or first.call.lane != outcome.head_number:
        return None
    return min(first.preamble, max(0, length) // BYTES_PER_TOKEN)


def _prompt(call: Node) -> int:
    return (call.tokens and call.tokens.prompt) or 0
