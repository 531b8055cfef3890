"""Two runs as one aligned tree."""

from spanbook.analysis.diff import Change, Row
from spanbook.cli.screen import Screen, fit, printable, width_of
from spanbook.cli.views import words
from spanbook.model.wording import counted
from spanbook.queries.diffing import Diff

_MAX_INDENT = 10
# A tree up to this size is drawn whole. In a larger one, only changes, their neighbours and what holds them are.
_WHOLE = 60
_MARKS = {"same": (" ", ""), "changed": ("~", "yellow"), "added": ("+", "green"), "removed": ("-", "red")}


def show_diff(screen: Screen, result: Diff, everything: bool) -> None:
    rows = result.spans
    shown = list(range(len(rows))) if everything or len(rows) <= _WHOLE else _near_changes(rows)
    labels = ["  " * min(rows[number].depth, _MAX_INDENT) + printable(rows[number].name) for number in shown]
    width = min(max(map(width_of, labels), default=0), screen.width // 2)
    screen.line((" " * (width + 2) + "before".rjust(11) + "after".rjust(11), "bold"))
    previous = -1
    for number, label in zip(shown, labels, strict=True):
        _say_skipped(screen, number - previous - 1)
        row, previous = rows[number], number
        mark, style = _MARKS[row.state]
        before = "" if row.state == "added" else words.duration(row.before_ms)
        after = "" if row.state == "removed" else words.duration(row.after_ms)
        changes = [(f"  {_describe(change)}", "bold red" if change.structural else "yellow") for change in row.changes]
        screen.line((f"{mark} {fit(label, width)}", style), (before.rjust(11) + after.rjust(11), "dim"), *changes)
    _say_skipped(screen, len(rows) - previous - 1)
    moved = sum(change.structural for change in result.changed)
    others = f"{counted(len(result.changed) - moved, 'change')} of decision or content"
    screen.line()
    if result.ok:
        screen.line(("The structure is the same", "green"), f"; {others}.")
    else:
        counts = f"{len(result.removed):,} removed, {len(result.added):,} added, {moved:,} moved"
        screen.line(("The structure differs", "bold red"), f": {counts}; {others}.")


def _near_changes(rows: list[Row]) -> list[int]:
    shown: set[int] = set()
    around: list[int] = []
    for number, row in enumerate(rows):
        around[row.depth :] = [number]
        if row.state != "same":
            shown.update(around[:_MAX_INDENT], range(max(0, number - 1), min(len(rows), number + 2)))
    return sorted(shown)


def _say_skipped(screen: Screen, count: int) -> None:
    if count:
        screen.line((f"  … {counted(count, 'span')} without a change", "dim"))


def _describe(change: Change) -> str:
    if change.before is None and change.after is None:
        return f"other {change.field}"
    before, after = ("none" if side is None else side for side in (change.before, change.after))
    return f"{change.field}: {before} → {after}"
