"""A run's waterfall and its chart of context sizes, laid out."""

from collections.abc import Callable
from functools import lru_cache

from markupsafe import Markup
from msgspec import Struct

from spanbook.model.wording import shortened
from spanbook.phrases import runs, words
from spanbook.queries.show import Node
from spanbook.queries.waterfall import FAILED, Repeats, Waterfall
from spanbook.web.charts import Chart, Datum, chart, round_step, time_unit

# Deeper spans are not indented further; their depth is printed instead.
_MAX_INDENT = 10
_INDENT_PIXELS = 14
_ROW_PIXELS = 28
_THINNEST_BAR = 0.8
_MOST_COLUMNS = 120
_REMARK_CHARACTERS = 160


class Row(Struct, gc=False):
    node: Node
    classes: str
    trunk: Markup
    # Of its bar, in percent.
    x: float
    width: float
    # The text and the style of each.
    remarks: list[tuple[str, str]]
    took: str
    spent: str
    is_parent: bool
    # The repeats that begin with it, and whether it is among any.
    repeats: Repeats | None = None
    repeats_bar: tuple[float, float] = (0, 0)
    is_repeat: bool = False


class Timeline(Struct):
    rows: list[Row]
    ticks: list[tuple[float, str]]
    zoomed: Node | None


def timeline(waterfall: Waterfall, zoom: str = "") -> Timeline:
    """The axis is the run's own time, or that of the span `zoom`.

    A span on a wrong clock is therefore pinned to an edge, and squeezes nothing.
    """
    nodes, parents = waterfall.tree.spans, waterfall.parents
    run_end = waterfall.tree.duration_ms or max((node.start_ms or 0) + (node.duration_ms or 0) for node in nodes)
    zoomed = next((node for node in nodes if node.span == zoom), None)
    origin, until = _extent(zoomed, run_end) if zoomed else (0, run_end)
    whole = max(until - origin, 0.001)
    rows, orphans = [], set(waterfall.orphans)
    for number, (node, trunk) in enumerate(zip(nodes, _trunks(waterfall), strict=True)):
        start, end = _extent(node, run_end)
        x = min(max((start - origin) / whole * 100, 0), 100 - _THINNEST_BAR)
        width = min(max((end - origin) / whole * 100 - x, _THINNEST_BAR), 100 - x)
        if zoomed and (end < origin or start > until):
            width = 0
        classes = f"k-{node.kind}" + " failed" * (node.status in FAILED) + " critical" * node.critical
        classes += " open" * (node.duration_ms is None) + " faulty" * bool(node.problems)
        is_parent = parents[number + 1 : number + 2] == [number]
        took = node.status if node.duration_ms is None else words.duration(node.duration_ms)
        remarks = _remarks(node, waterfall.problems)
        if node.span in orphans and not node.problems:
            remarks.insert(0, ("parent not here yet", "tag yellow"))
        rows.append(Row(node, classes, trunk, round(x, 2), round(width, 2), remarks, took, _spent(node), is_parent))
    for repeats in waterfall.repeats:
        members = rows[repeats.first : repeats.end]
        for row in members:
            row.is_repeat = True
        left = min((row.x for row in members if row.width), default=0)
        right = max((row.x + row.width for row in members if row.width), default=0)
        members[0].repeats, members[0].repeats_bar = repeats, (left, round(right - left, 2))
    unit = time_unit(whole / 4)
    step = round_step(whole / unit / 4) * unit
    ticks = [(round(n * step / whole * 100, 2), words.duration(n * step)) for n in range(4) if n * step < whole * 0.75]
    return Timeline(rows, ticks, zoomed)


def _extent(node: Node, run_end_ms: float) -> tuple[float, float]:
    start = node.start_ms or 0
    return start, run_end_ms if node.duration_ms is None else start + node.duration_ms


def context_chart(waterfall: Waterfall, span_url: Callable[[str], str]) -> tuple[Chart | None, int]:
    """Also how many calls a column stands for. Of several, it shows the one with the largest prompt."""
    calls = [waterfall.tree.spans[number] for number in waterfall.model_calls]
    stride = max(1, -(-len(calls) // _MOST_COLUMNS))
    data = []
    for place, first in enumerate(range(0, len(calls), stride)):
        number = max(range(first, min(first + stride, len(calls))), key=lambda each: _prompt(calls[each]))
        call = calls[number]
        assert call.tokens is not None
        sizes = [call.tokens.cache_read, call.tokens.cache_write, call.tokens.uncached_input]
        tip = [f"Call {number + 1:,} · {call.name}", *runs.call_tokens(call.tokens)]
        data.append(Datum(place, place + 1, sizes, tip, span_url(call.span)))
    ticks = [(0.0, "call 1"), (float(len(data)), f"call {len(calls):,}")][: len(data)]
    drawn = chart(data, ["cached", "written", "llm"], lambda value: f"{value:,.0f}", stacked=True, ticks=ticks)
    return drawn, stride


def _spent(node: Node) -> str:
    prompt = node.tokens and node.tokens.prompt is not None and f"{node.tokens.prompt:,} in"
    cost = node.usd is not None and runs.call_cost(node.usd, node.estimated_usd, node.tokens)
    return " · ".join(each for each in (prompt, cost) if isinstance(each, str)) or (
        "usage unknown" if node.tokens else ""
    )


def _prompt(call: Node) -> int:
    return (call.tokens and call.tokens.prompt) or 0


def _remarks(node: Node, problems: dict[str, dict[str, str]]) -> list[tuple[str, str]]:
    remarks = [(node.called, "called")] if node.called and node.kind != "llm" and node.called not in node.name else []
    for code in node.problems:
        remarks += [(code, "tag red"), (problems[node.span][code], "red")]
    if node.depth > _MAX_INDENT:
        remarks.append((f"depth {node.depth:,}", "tag"))
    if node.retries:
        remarks.append((runs.retries(node.retries), "tag yellow"))
    if node.background:
        remarks.append(("background", "tag yellow"))
    if node.decision:
        remarks.append((node.decision, "tag"))
    if node.status in ("error", "failed"):
        remarks.append((node.error or "failed", "red"))
    if node.source and node.source.text:
        remarks.append((shortened(node.source.text, _REMARK_CHARACTERS), "dim"))
    return remarks


def _trunks(waterfall: Waterfall) -> list[Markup]:
    """The lines that lead to each span. Those that lead on to a failure are red."""
    trunks = []
    # Going backwards, at each depth: 0 for no later sibling, 1 for one, and 2 for one that is or holds a failure.
    later: list[int] = []
    for node, inside in zip(reversed(waterfall.tree.spans), reversed(waterfall.failures_inside), strict=True):
        del later[node.depth + 1 :]
        later += [0] * (node.depth + 1 - len(later))
        own = 2 if inside or node.status in FAILED else 1
        passing = (*later[1 : min(node.depth, _MAX_INDENT)], later[node.depth]) if node.depth else ()
        trunks.append(_trunk(passing, own))
        later[node.depth] = max(later[node.depth], own)
    return trunks[::-1]


@lru_cache(1024)
def _trunk(passing: tuple[int, ...], own: int) -> Markup:
    if not passing:
        return Markup()
    paths = ["", "", ""]
    for level, weight in enumerate(passing):
        paths[weight] += f"M{level * _INDENT_PIXELS + 8.5} 0v{_ROW_PIXELS}"
    paths[own] += f"M{(len(passing) - 1) * _INDENT_PIXELS + 8.5} 0v{_ROW_PIXELS // 2 - 4}q0 4 4 4h2"
    drawn = "".join(
        f'<path{style} d="{path}"/>' for style, path in zip(("", ' class="red"'), paths[1:], strict=True) if path
    )
    return Markup(f'<svg class="trunk" width="{len(passing) * _INDENT_PIXELS}">{drawn}</svg>')
