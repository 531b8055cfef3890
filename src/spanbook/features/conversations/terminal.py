"""Prints a transcript, and texts with their changed words marked."""

import re
import textwrap
from collections.abc import Sequence
from itertools import groupby

from spanbook.features.conversations import wording
from spanbook.features.conversations.text_changes import State, TextChange
from spanbook.features.conversations.transcript import MessageEntry, MessageFinding, Transcript
from spanbook.features.conversations.wording import Fold
from spanbook.features.runs.listings import RunEntry
from spanbook.features.shared import formatting
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Part, Screen
from spanbook.model.printable import printable, printable_lines
from spanbook.model.wording import counted

_STYLES = {"system": "dim", "user": "bold cyan", "assistant": "bold magenta", "tool": "bold blue"}
# The lines and characters that are shown of what the user or the model said, and of anything else.
_SAID, _OTHER = (200, 12_000), (12, 1200)
_GAP = " · "
# Each side of a change: its sign, its colour, and the brackets around changed words, which need no colour.
_SIDES: dict[State, tuple[str, str, str]] = {"removed": ("-", "red", "[-{}-]"), "added": ("+", "green", "{{+{}+}}")}


def show_transcript(screen: Screen, result: Transcript, everything: bool) -> None:
    runs, totals = {run.run: run for run in result.runs}, result.totals
    if result.session is None:
        _run(screen, result.runs[0])
    else:
        screen.line((f"Session {result.session}", "bold"), "  ", counted(totals.runs, "run"))
    counts = counted(result.total, "message"), counted(totals.llm_calls, "model call")
    figures = formatting.duration(totals.duration_ms, ended=totals.ended), formatting.token_flow(totals.tokens)
    cost = formatting.labelled_cost(totals.cost, totals.tokens)
    screen.line(_GAP.join((*counts, counted(totals.tool_calls, "tool call"), *figures, cost)))
    screen.notes(result.notes)
    printer = _Printer(screen, everything)
    for run_id, messages in groupby(result.messages, lambda message: message.run):
        if result.session is not None:
            screen.line()
            _run(screen, runs[run_id])
        printer.items(wording.folded(list(messages)), "")
    if remarks := [
        *(["--all shows what is folded or cut."] if printer.has_hidden else []),
        *([f"{len(result.messages):,} of {counts[0]} are shown."] if len(result.messages) < result.total else []),
    ]:
        screen.line()
        screen.line((" ".join(remarks), "dim"))


def show_text_changes(screen: Screen, changes: Sequence[TextChange]) -> None:
    for change in changes:
        screen.line()
        screen.line((wording.change_title(change), "bold"))
        for side, (sign, colour, brackets) in _SIDES.items():
            lines: list[list[Part]] = [[]]
            for state, text in wording.side_of(change, side):
                style = {side: f"bold {colour}", "skipped": "dim"}.get(state, "")
                first, *others = printable_lines(brackets.format(text) if state == side else text).split("\n")
                lines[-1] += _words(first, style)
                lines += [_words(line, style) for line in others]
            for line in lines:
                screen.line((f"  {sign} ", colour), *line)


def _words(text: str, style: str) -> list[Part]:
    """Split text, so that a terminal's line can break between its words."""
    return [(word, style) for word in re.findall(r"\S+ *| +|\s", text)]


def _run(screen: Screen, run: RunEntry) -> None:
    verdict = f", verdict {run.verdict}" if run.verdict else ""
    labels = f"  {short_id(run.run)}{_GAP}{screen.time(run.started)}"
    screen.line((run.name, "bold"), "  ", formatting.stop_reason(run.stop_reason), verdict, (labels, "dim"))


class _Printer:
    """Prints messages. Each line of recorded text is indented, so that none can pass for a heading."""

    def __init__(self, screen: Screen, everything: bool) -> None:
        self.has_hidden = False
        self._screen = screen
        self._everything = everything

    def items(self, items: Sequence[MessageEntry | Fold], margin: str) -> None:
        for item in items:
            self._screen.line((margin, "dim"))
            if isinstance(item, MessageEntry):
                self._message(item, margin)
                continue
            size = f"  {counted(len(item.messages), 'message')}"
            if item.failures:
                size += f", {item.failures:,} failed"
            self._screen.line((margin, "dim"), (item.title, "bold"), (size, "dim"))
            if self._everything:
                self.items(item.items, margin + "│ ")
            else:
                self.has_hidden = True
                for finding in (each for message in item.messages for each in message.findings if each.fact):
                    self._finding(finding, margin)

    def _message(self, message: MessageEntry, margin: str) -> None:
        heading: list[Part] = [
            (message.role, _STYLES[message.role]),
            (f" {message.tool}" if message.tool else "", "bold"),
        ]
        details = _GAP.join(filter(None, (wording.figures(message), message.span and f"span {message.span}")))
        if message.failed:
            heading.append((" failed", "bold red"))
        self._screen.line((margin, "dim"), *heading, (f"  {details}", "dim"))
        if message.reasoning:
            self._text(margin, "reasoning: ", message.reasoning, (1, 100), "dim")
        for name, value in wording.arguments(message.arguments):
            self._text(margin, f"{printable(name)[:40]}: " if name else "", value, _OTHER)
        result, errors = wording.outcome(message)
        if message.role == "tool":
            result = f"({wording.NO_RESULT})" if result is None else result
            self._text(margin, "→ ", wording.as_json(result) or result, _OTHER, "red" if message.failed else "dim")
        elif message.text:
            self._text(margin, "", message.text, _OTHER if message.role == "system" else _SAID)
        for error in errors:
            self._text(margin, "! ", f"{error.name}: {error.text}", _OTHER, "red")
        for finding in message.findings:
            self._finding(finding, margin)

    def _finding(self, finding: MessageFinding, margin: str) -> None:
        said = f"{finding.code}: {finding.fact}" if finding.fact else finding.code
        self._text(margin, "! ", said, _SAID, formatting.SEVERITY_STYLES[finding.severity])

    def _text(self, margin: str, label: str, text: str, room: tuple[int, int], style: str = "") -> None:
        screen, text = self._screen, text.strip("\r\n")
        shown = text if self._everything else wording.first_lines(text, *room)
        lines = printable_lines(shown).split("\n")
        if screen.is_terminal:
            width = max(20, screen.width - len(margin) - len(label) - 2)
            lines = [part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False) or [""]]
        for number, line in enumerate(lines):
            screen.line((f"{margin}  {' ' * len(label) if number else label}", style or "dim"), (line, style))
        if len(shown) < len(text):
            self.has_hidden = True
            left = counted(len(text) - len(shown), "more character")
            screen.line((f"{margin}  {' ' * len(label)}… {left}", "dim"))
