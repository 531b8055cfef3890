"""Print a run's tree with its waterfall, or one span in full."""

from collections.abc import Mapping

from spanbook.features.digest import wording as runs
from spanbook.features.runs.terminal import show_log_lines
from spanbook.features.shared import formatting
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Part, Screen, fit, width_of
from spanbook.features.trace import wording as spans
from spanbook.features.trace.show import FAILED, Node, SpanView, TreeView
from spanbook.model.printable import printable
from spanbook.model.wording import counted, listed, shortened

_ID_WIDTH = 8
_EXCERPT_WIDTH = 60
_KIND_STYLES = {"llm": "magenta", "tool": "blue", "retrieval": "blue", "approval": "yellow", "wait": "yellow"}
_CONTAINERS = ("run", "agent", "step")


def show_tree(screen: Screen, view: TreeView) -> None:
    title = f"  {short_id(view.run)} · {screen.time(view.started)} · {counted(len(view.spans), 'span')}"
    screen.line((view.name, "bold"), "  ", formatting.stop_reason(view.stop_reason), (title, "dim"))
    labels = [branch + printable(node.name) for branch, node in zip(_branches(view.spans), view.spans, strict=True)]
    label_width = max(map(width_of, labels))
    if screen.is_terminal or label_width > screen.width:
        label_width = min(label_width, screen.width * 2 // 5)
    bar_width = max(10, min(30, screen.width - label_width - 54))
    # Ids that share their start are shown whole.
    ids = {node.span for node in view.spans}
    id_width = _ID_WIDTH if len({each[:_ID_WIDTH] for each in ids}) == len(ids) else max(map(len, ids))
    whole = max(view.duration_ms or 0, 0.001)
    for label, node in zip(labels, view.spans, strict=True):
        failed = node.status in FAILED
        screen.line(
            (fit(printable(node.span)[:id_width], id_width + 1), "dim"),
            (fit(label, label_width), "red" if failed else "bold" if node.kind in _CONTAINERS else ""),
            " ",
            (_bar(node, whole, bar_width), "red" if failed else _KIND_STYLES.get(node.kind, "dim")),
            spans.took(node).rjust(10),
            " * " if node.critical else "   ",
            *_remarks(node),
        )
    if view.critical_path_inferred is not None:
        screen.line(("* critical path" + (", inferred from times" if view.critical_path_inferred else ""), "dim"))


def show_span(screen: Screen, view: SpanView) -> None:
    node = view.node
    screen.line(
        (node.name, "bold"),
        f"  {node.kind}, {spans.unknown_outcome(node) or node.status}",
        (f"  {node.span} in run {short_id(view.run)}", "dim"),
    )
    screen.field(
        "Started", f"{screen.time(view.started, 'milliseconds')}, lasted {formatting.duration(node.duration_ms)}"
    )
    if node.error or node.failure_inferred:
        screen.field("Error", spans.failure(node) or node.error or "", "red")
    if node.tokens is not None:
        screen.field("Tokens", " · ".join(spans.call_tokens(node.tokens)))
    if node.usd is not None:
        screen.field(
            "Cost", f"{spans.call_cost(node.usd, node.estimated_usd, node.tokens)} (price: {view.price_version})"
        )
    if node.source is not None:
        screen.field("Log", formatting.place(node.source.file, node.source.line), wrap=False)
    for link in view.links:
        screen.field("Link", f"span {link.span_id} of trace {link.trace_id}")
    _entries(screen, "Attributes", spans.plain_attributes(view))
    for event in view.events:
        title = f"Event {event.name} at {screen.time(event.time, 'milliseconds')}"
        _entries(screen, title, event.attributes or {"": ""})
    _entries(screen, "Resource", view.resource)
    indented = {name: formatting.indented(value) for name, value in view.content.items()}
    _entries(screen, "Recorded content" if node.source is None else "From the log, scrubbed", indented)
    if view.logs:
        screen.line()
        show_log_lines(screen, view.logs)
    if view.why_no_text or view.unknown:
        screen.line()
    if view.why_no_text:
        screen.field("Hidden", f"{listed(view.unrecorded or ['text'], 6)}: {view.why_no_text}", "dim")
    if view.unknown:
        screen.field("Hidden", f"{listed(view.unknown, 6)}: {spans.UNKNOWN_ATTRIBUTES}", "dim")


def _entries(screen: Screen, title: str, entries: Mapping[str, object]) -> None:
    if not entries:
        return
    screen.line()
    screen.line((title, "bold"))
    for name, value in entries.items():
        first, *rest = formatting.value(value).split("\n")
        if name:
            screen.line((f"  {name} ", "dim"), "" if rest else first)
        for line in [first, *rest] if rest else ():
            screen.line(f"    {line}")


def _branches(nodes: list[Node]) -> list[str]:
    """The lines that lead to each node."""
    branches = []
    lines = spans.passing_lines([node.depth for node in nodes], [1] * len(nodes))
    for node, passing in zip(nodes, lines, strict=True):
        trunk = "".join("│ " if more else "  " for more in passing[:-1])
        depth = f"[{node.depth}] " if node.depth > formatting.MAX_INDENT else ""
        branches.append(trunk + ("├ " if passing[-1] else "└ ") + depth if passing else "")
    return branches


def _bar(node: Node, whole_ms: float, width: int) -> str:
    if (start_ms := node.start_ms) is None:
        return ""
    end_ms = whole_ms if node.duration_ms is None else start_ms + node.duration_ms
    start = min(max(int(start_ms / whole_ms * width), 0), width - 1)
    end = min(max(round(end_ms / whole_ms * width), start + 1), width)
    block = "░" if node.duration_ms is None else "─" if node.kind in _CONTAINERS else "█"
    return (" " * start + block * (end - start)).ljust(width)


def _remarks(node: Node) -> list[Part]:
    remarks = [
        (node.tokens and spans.call_tokens(node.tokens)[0], "dim"),
        (node.usd is not None and spans.call_cost(node.usd, node.estimated_usd, node.tokens), "dim"),
        (node.decision, "cyan"),
        (node.retries and runs.retries(node.retries), "yellow"),
        (node.background and "background", "yellow"),
        (", ".join(node.problems), "bold red"),
        (spans.failure(node), "red"),
        (spans.unknown_outcome(node), "yellow"),
        (node.source and node.source.text and shortened(node.source.text, _EXCERPT_WIDTH), ""),
    ]
    return [(f"{text}  ", style) for text, style in remarks if text]
