"""The charts of each model call's prompt: how much came from the cache, and what it holds."""

from collections.abc import Callable
from typing import Any

from spanbook.analysis.context import find_histories
from spanbook.analysis.run import Run
from spanbook.features.shared.charts import Chart, Datum, chart, column_ticks
from spanbook.features.trace import wording
from spanbook.features.trace.show import Node
from spanbook.features.trace.waterfall import Waterfall

_MOST_COLUMNS = 120
_MOST_TICKS = 4
_PARTS = {"soft": "instructions and tools", "llm": "tool calls", "tool": "results", "person": "conversation"}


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


def contents_chart(run: Run, span_url: Callable[[str], str]) -> dict[str, Any]:
    """The chart of what fills the prompts, its legend, and how many calls each column covers."""
    prompts = sorted((each for history in find_histories(run) for each in history), key=lambda each: each.call.start_ns)
    stride = max(1, -(-len(prompts) // _MOST_COLUMNS))
    data, labels = [], []
    for place, first in enumerate(range(0, len(prompts), stride)):
        number = max(range(first, min(first + stride, len(prompts))), key=lambda each: prompts[each].size)
        prompt = prompts[number]
        sizes = [prompt.preamble, prompt.tool_calls, prompt.results, prompt.conversation]
        labels.append(f"call {number + 1:,}")
        parts = (f"{name} {size:,}" for name, size in zip(_PARTS.values(), sizes, strict=True))
        tip = [f"Call {number + 1:,} · {prompt.call.name}", *parts]
        data.append(Datum(place, place + 1, sizes, tip, span_url(prompt.call.span.span_id)))
    if len(data) < 2 or any(prompt.is_averaged for prompt in prompts):
        return {}
    ticks = column_ticks(data, labels, _MOST_TICKS)
    drawn = chart(data, list(_PARTS), lambda value: f"{value:,.0f}", stacked=True, ticks=ticks)
    return {"chart": drawn, "legend": list(_PARTS.values()), "stride": stride}


def _prompt(call: Node) -> int:
    return (call.tokens and call.tokens.prompt) or 0
