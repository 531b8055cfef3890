"""A run's tree with its waterfall, one span in full, and integrity problems."""

from collections.abc import Mapping

import msgspec

from spanbook.cli.screen import Part, Screen, fit, width_of
from spanbook.cli.views.lists import show_log_lines
from spanbook.model.printable import printable
from spanbook.model.wording import counted, listed, shortened
from spanbook.phrases import runs, words
from spanbook.queries.check import CheckResult
from spanbook.queries.lookup import short_id
from spanbook.queries.show import Node, SpanView, TreeView

# Deeper spans are not indented further; their depth is printed instead.
_MAX_INDENT = 10
_ID_WIDTH = 8
_EXCERPT_WIDTH = 60
_KIND_STYLES = {"llm": "magenta", "tool": "blue", "retrieval": "blue", "approval": "yellow", "wait": "yellow"}
_CONTAINERS = ("run", "agent", "step")


def show_tree(screen: Screen, view: TreeView) -> None:
    title = f"  {short_id(view.run)} · {screen.time(view.started)} · {counted(len(view.spans), 'span')}"
    screen.line((view.name, "bold"), "  ", words.stop_reason(view.stop_reason), (title, "dim"))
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
        failed = node.status in ("error", "failed", "unended")
        screen.line(
            (fit(printable(node.span)[:id_width], id_width + 1), "dim"),
            (fit(label, label_width), "red" if failed else "bold" if node.kind in _CONTAINERS else ""),
            " ",
            (_bar(node, whole, bar_width), "red" if failed else _KIND_STYLES.get(node.kind, "dim")),
            (words.duration(node.duration_ms) if node.duration_ms is not None else node.status).rjust(10),
            " * " if node.critical else "   ",
            *_remarks(node),
        )
    if view.critical_path_inferred is not None:
        screen.line(("* critical path" + (", inferred from times" if view.critical_path_inferred else ""), "dim"))


def show_span(screen: Screen, view: SpanView) -> None:
    node = view.node
    screen.line(
        (node.name, "bold"),
        f"  {node.kind}, {node.status}",
        (f"  {node.span} in run {short_id(view.run)}", "dim"),
    )
    screen.field("Started", f"{screen.time(view.started, 'milliseconds')}, lasted {words.duration(node.duration_ms)}")
    if node.error:
        screen.field("Error", node.error, "red")
    if node.tokens is not None:
        screen.field("Tokens", words.token_flow(node.tokens))
    if node.usd is not None:
        screen.field("Cost", f"{words.dollars(node.usd)} (price: {view.price_version})")
    if node.source is not None:
        screen.field("Log", words.place(node.source.file, node.source.line), wrap=False)
    for link in view.links:
        screen.field("Link", f"span {link.span_id} of trace {link.trace_id}")
    hidden = {*view.content, *view.unrecorded, *view.unknown}
    _entries(screen, "Attributes", {name: value for name, value in view.attributes.items() if name not in hidden})
    for event in view.events:
        _entries(
            screen,
            f"Event {event.name} at {screen.time(event.time, 'milliseconds')}",
            event.attributes or {"": ""},
        )
    _entries(screen, "Resource", view.resource)
    indented = {
        name: value if isinstance(value, str) else msgspec.json.format(words.value(value))
        for name, value in view.content.items()
    }
    _entries(screen, "Recorded content" if node.source is None else "From the log, scrubbed", indented)
    if view.logs:
        screen.line()
        show_log_lines(screen, view.logs)
    if view.unrecorded or view.unknown:
        screen.line()
    if view.unrecorded:
        screen.field("Hidden", f"{listed(view.unrecorded, 6)}: {runs.UNRECORDED}", "dim")
    if view.unknown:
        screen.field("Hidden", f"{listed(view.unknown, 6)}: {runs.UNKNOWN_ATTRIBUTES}", "dim")


def show_check(screen: Screen, result: CheckResult) -> None:
    for problem in result.problems:
        guess = f"; it probably belongs to run {short_id(problem.probable_run)}" if problem.probable_run else ""
        screen.line((problem.code, "bold red"), (f"  run {short_id(problem.run)}, span {problem.span}", "dim"))
        screen.field("", problem.detail + guess)
    going = f" ({result.running:,} still running)" if result.running else ""
    found = "No problems" if result.ok else counted(len(result.problems), "problem")
    screen.line((f"{found} in {counted(result.traces, 'trace')}{going}.", "green" if result.ok else "red"))
    if result.lost_records or result.damaged_records:
        lost, damaged = (
            counted(result.lost_records, "record"),
            counted(result.damaged_records, "journal line"),
        )
        screen.line((f"Programs could not write {lost}, and {damaged} could not be read.", "yellow"))


def _entries(screen: Screen, title: str, entries: Mapping[str, object]) -> None:
    if not entries:
        return
    screen.line()
    screen.line((title, "bold"))
    for name, value in entries.items():
        first, *rest = words.value(value).split("\n")
        if name:
            screen.line((f"  {name} ", "dim"), "" if rest else first)
        for line in [first, *rest] if rest else ():
            screen.line(f"    {line}")


def _branches(nodes: list[Node]) -> list[str]:
    """The lines that lead to each node."""
    branches = []
    # Going backwards: whether a later sibling exists at each depth.
    continues: list[bool] = []
    for node in reversed(nodes):
        del continues[node.depth + 1 :]
        continues += [False] * (node.depth + 1 - len(continues))
        trunk = "".join("│ " if more else "  " for more in continues[1 : min(node.depth, _MAX_INDENT)])
        depth = f"[{node.depth}] " if node.depth > _MAX_INDENT else ""
        branches.append(trunk + ("├ " if continues[node.depth] else "└ ") + depth if node.depth else "")
        continues[node.depth] = True
    return branches[::-1]


def _bar(node: Node, whole_ms: float, width: int) -> str:
    start_ms = node.start_ms or 0
    end_ms = whole_ms if node.duration_ms is None else start_ms + node.duration_ms
    start = min(max(int(start_ms / whole_ms * width), 0), width - 1)
    end = min(max(round(end_ms / whole_ms * width), start + 1), width)
    block = "░" if node.duration_ms is None else "─" if node.kind in _CONTAINERS else "█"
    return (" " * start + block * (end - start)).ljust(width)


def _remarks(node: Node) -> list[Part]:
    failure = node.status in ("error", "failed") and (node.error or "failed")
    remarks = [
        (node.tokens and words.token_flow(node.tokens), "dim"),
        (node.usd is not None and words.dollars(node.usd), "dim"),
        (node.decision, "cyan"),
        (node.retries and f"retried x{node.retries}", "yellow"),
        (node.background and "background", "yellow"),
        (", ".join(node.problems), "bold red"),
        (failure, "red"),
        (node.source and node.source.text and shortened(node.source.text, _EXCERPT_WIDTH), ""),
    ]
    return [(f"{text}  ", style) for text, style in remarks if text]
