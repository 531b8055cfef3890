"""The charts of each model call's prompt: how much came from the cache, and what it holds."""

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.context import BYTES_PER_TOKEN, History, find_histories
from spanbook.analysis.waste.definitions import definition_tokens
from spanbook.features.shared.charts import Chart, Datum, chart, column_ticks
from spanbook.features.shared.figures import prompt_of
from spanbook.features.trace import wording
from spanbook.features.trace.waterfall import Layout
from spanbook.model import attrs
from spanbook.model.values import as_count

_MOST_COLUMNS = 120
# The colour of each part of a prompt.
_COLOURS = {
    "instructions": "good", "tool definitions": "wait", "instructions and tools": "soft",
    "tool calls": "llm", "results": "tool", "conversation": "person",
}  # fmt: skip
_GROWING_PARTS = ("tool calls", "results", "conversation")


def context_chart(layout: Layout, span_url: Callable[[str], str]) -> tuple[Chart | None, int]:
    """The chart, and how many calls each column covers."""
    positions, calls = layout.model_calls(), layout.inspection.calls
    chosen, stride = _largest_in_each_column([prompt_of(calls[layout.ids[each]]) or 0 for each in positions])
    data = []
    for place, number in enumerate(chosen):
        call = layout.node(positions[number])
        assert call.tokens is not None
        sizes = [call.tokens.cache_read, call.tokens.cache_write, call.tokens.uncached_input]
        tip = [f"Call {number + 1:,} · {call.name}", *wording.call_tokens(call.tokens)]
        data.append(Datum(place, place + 1, sizes, tip, span_url(call.span)))
    return _stacked(data, chosen, ["cached", "written", "llm"]), stride


def contents_chart(run: CallTree, span_url: Callable[[str], str]) -> dict[str, Any]:
    """The chart of what fills the prompts, its legend, and how many calls each column covers."""
    histories = find_histories(run)
    prompts = sorted((each for history in histories for each in history), key=lambda each: each.call.start_ns)
    if len(prompts) < 2 or any(prompt.is_averaged for prompt in prompts):
        return {}
    preambles: dict[int, dict[str, int]] = {}
    for history in histories:
        preambles |= dict.fromkeys([each.call.number for each in history], _preamble_parts(run, history))
    named = {*_GROWING_PARTS, *chain.from_iterable(preambles.values())}
    legend = [name for name in _COLOURS if name in named]
    chosen, stride = _largest_in_each_column([prompt.size for prompt in prompts])
    data = []
    for place, number in enumerate(chosen):
        prompt = prompts[number]
        grown = zip(_GROWING_PARTS, (prompt.tool_calls, prompt.results, prompt.conversation), strict=True)
        held = preambles[prompt.call.number] | dict(grown)
        tip = [f"Call {number + 1:,} · {prompt.call.name}", *(f"{name} {size:,}" for name, size in held.items())]
        sizes = [held.get(name, 0) for name in legend]
        data.append(Datum(place, place + 1, sizes, tip, span_url(prompt.call.span.span_id)))
    return {"chart": _stacked(data, chosen, [_COLOURS[name] for name in legend]), "legend": legend, "stride": stride}


def _largest_in_each_column(sizes: list[int]) -> tuple[list[int], int]:
    """Choose the calls to draw, by their numbers, and say how many calls each column covers."""
    stride = max(1, math.ceil(len(sizes) / _MOST_COLUMNS))
    columns = (range(first, min(first + stride, len(sizes))) for first in range(0, len(sizes), stride))
    return [max(column, key=sizes.__getitem__) for column in columns], stride


def _stacked(data: list[Datum], call_numbers: list[int], colours: list[str]) -> Chart | None:
    labels = [f"call {number + 1:,}" for number in call_numbers]
    # Four labels as long as `call 1,000` would overlap.
    ticks = column_ticks(data, labels, 4 if max(call_numbers, default=0) < 999 else 3)
    return chart(data, colours, lambda value: f"{value:,.0f}", stacked=True, ticks=ticks)


def _preamble_parts(run: CallTree, history: History) -> dict[str, int]:
    """The tokens in each part of what a history's prompts begin with."""
    whole, tools = history[0].preamble, _tool_definitions(run, history)
    if tools is None:
        return {"instructions and tools": whole}
    return {"instructions": whole - tools, "tool definitions": tools}


def _tool_definitions(run: CallTree, history: History) -> int | None:
    """How many tokens of the preamble define tools. None if the source does not tell."""
    if (defined := definition_tokens(history)) is not None:
        return sum(defined.values())
    first, outcome = history[0], run.outcome
    length = as_count(outcome.head.attributes.get(attrs.TOOLS_LENGTH))
    if length is None or first.call.lane != outcome.head_number:
        return None
    return min(first.preamble, max(0, length) // BYTES_PER_TOKEN)
