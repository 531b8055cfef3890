"""The chart of each model call's prompt, and how much of it came from the cache."""

from collections.abc import Callable

from spanbook.features.shared.charts import Chart, Datum, chart, column_ticks
from spanbook.features.trace import wording
from spanbook.features.trace.show import Node
from spanbook.features.trace.waterfall import Waterfall

_MOST_COLUMNS = 120
_MOST_TICKS = 4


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


def _prompt(call: Node) -> int:
    return (call.tokens and call.tokens.prompt) or 0
