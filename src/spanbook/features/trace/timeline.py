"""Lays out a run's waterfall for the page."""

from functools import lru_cache
from html import escape
from itertools import starmap

from markupsafe import Markup
from msgspec import Struct

from spanbook.features.digest import wording as runs
from spanbook.features.shared import formatting
from spanbook.features.shared.charts import round_up, time_unit
from spanbook.features.shared.figures import milliseconds
from spanbook.features.trace import wording as spans
from spanbook.features.trace.show import FAILED, Node
from spanbook.features.trace.waterfall import Layout, Repeats
from spanbook.model.printable import printable
from spanbook.model.records import is_dated
from spanbook.model.wording import shortened

_INDENT_PIXELS = 14
_ROW_PIXELS = 28
_THINNEST_BAR = 0.8
_REMARK_CHARACTERS = 160
_GREY, _RED = 1, 2

# The colours of the lines that pass a span at each level, and of the one that leads to it.
Trunk = tuple[tuple[int, ...], int]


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

    @property
    def cells(self) -> Markup:
        """The row's HTML. It is built here because a template's macro takes three times as long over a large run."""
        name = escape(printable(self.node.name))
        remarks = "".join([f'<span class="{style}">{escape(printable(text))}</span>' for text, style in self.remarks])
        spent = f'<span class="spent">{escape(self.spent)}</span>' if self.spent else ""
        return Markup(
            f'<span class="name">{self.trunk}<i></i><b>{name}</b>{remarks}</span>{spent}'
            f'<span class="took">{escape(self.took)}</span>'
            f'<svg class="lane"><rect x="{self.x}%" width="{self.width}%"/></svg>'
        )


class Timeline:
    """Lays out rows on an axis that covers the run, or the span `zoom`.

    A span on a wrong clock is therefore pinned to an edge, and squeezes nothing.
    """

    def __init__(self, layout: Layout, trunks: list[Trunk], zoom: str = "") -> None:
        self._layout, self._trunks = layout, trunks
        self._times = layout.inspection.times
        self._orphans = set(layout.orphans)
        self._run_end: float = milliseconds(layout.inspection.row.duration_ns) or max(
            (start_ms or 0) + (duration_ms or 0) for start_ms, duration_ms in map(self._times, layout.spans)
        )
        self.size = len(layout.spans)
        position = layout.position_of(zoom) if zoom else None
        self.zoomed = None if position is None else layout.spans[position]
        self._origin, self._until = self._extent(*self._times(self.zoomed)) if self.zoomed else (0.0, self._run_end)
        self._whole = max(self._until - self._origin, 0.001)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        if not (is_dated(self._layout.inspection.row.start_ns) or self._run_end):
            return []
        unit = time_unit(self._whole / 4)
        step = round_up(self._whole / unit / 4) * unit
        times = [n * step for n in range(4) if n * step < self._whole * 0.75]
        return [(round(time / self._whole * 100, 2), formatting.duration(time)) for time in times]

    def row(self, position: int) -> Row:
        layout = self._layout
        node = layout.node(position)
        states = {
            "failed": node.status in FAILED,
            "critical": node.critical,
            "open": node.duration_ms is None,
            "faulty": bool(node.problems),
        }
        classes = " ".join([f"k-{node.kind}", *(name for name, applies in states.items() if applies)])
        is_parent = layout.parents[position + 1 : position + 2] == [position]
        remarks = remarks_on(node, layout.inspection.problems)
        if node.span in self._orphans and not node.problems:
            remarks.insert(0, ("parent not here yet", "tag yellow"))
        x, width = self._bar(node.start_ms, node.duration_ms)
        trunk = _drawn_trunk(*self._trunks[position])
        return Row(node, classes, trunk, x, width, remarks, spans.took(node), _spent(node), is_parent)

    def parent_of(self, position: int) -> str:
        parent = self._layout.parents[position]
        return "" if parent is None else self._layout.ids[parent]

    def repeats_bar(self, repeats: Repeats) -> tuple[float, float]:
        members = self._layout.spans[repeats.first : repeats.end]
        bars = [(x, width) for x, width in starmap(self._bar, map(self._times, members)) if width]
        left = min((x for x, _ in bars), default=0)
        return left, round(max((x + width for x, width in bars), default=0) - left, 2)

    def _bar(self, start_ms: float | None, duration_ms: float | None) -> tuple[float, float]:
        start, end = self._extent(start_ms, duration_ms)
        x = min(max((start - self._origin) / self._whole * 100, 0), 100 - _THINNEST_BAR)
        width = min(max((end - self._origin) / self._whole * 100 - x, _THINNEST_BAR), 100 - x)
        if start_ms is None or (self.zoomed and (end < self._origin or start > self._until)):
            width = 0
        return round(x, 2), round(width, 2)

    def _extent(self, start_ms: float | None, duration_ms: float | None) -> tuple[float, float]:
        start = start_ms or 0
        return start, self._run_end if duration_ms is None else start + duration_ms


def _spent(node: Node) -> str:
    prompt = node.tokens and node.tokens.prompt is not None and f"{node.tokens.prompt:,} in"
    cost = node.usd is not None and spans.call_cost(node.usd, node.estimated_usd, node.tokens)
    return " · ".join(each for each in (prompt, cost) if isinstance(each, str)) or (
        "usage unknown" if node.tokens else ""
    )


def remarks_on(node: Node, problems: dict[str, dict[str, str]]) -> list[tuple[str, str]]:
    remarks = [(node.called, "called")] if node.called and node.kind != "llm" and node.called not in node.name else []
    for code in node.problems:
        remarks += [(code, "tag red"), (problems[node.span][code].removeprefix(f"{node.name} "), "red")]
    if node.depth > formatting.MAX_INDENT:
        remarks.append((f"depth {node.depth:,}", "tag"))
    if node.retries:
        remarks.append((runs.retries(node.retries), "tag yellow"))
    if node.background:
        remarks.append(("background", "tag yellow"))
    if node.decision:
        remarks.append((node.decision, "tag red" if node.decision == "fail" else "tag"))
    if failure := spans.failure(node):
        remarks.append((failure, "red"))
    if unknown := spans.unknown_outcome(node):
        remarks.append((unknown, "dim"))
    if node.source and node.source.text:
        remarks.append((shortened(node.source.text, _REMARK_CHARACTERS), "dim"))
    return remarks


def trunks_of(layout: Layout) -> list[Trunk]:
    """Find the lines that lead to each span. Those that lead on to a failure are red."""
    colours = [
        _RED if failures or status in FAILED else _GREY
        for status, failures in zip(layout.statuses, layout.failures_inside, strict=True)
    ]
    return list(zip(spans.passing_lines(layout.depths, colours), colours, strict=True))


@lru_cache(1024)
def _drawn_trunk(passing: tuple[int, ...], own: int) -> Markup:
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
