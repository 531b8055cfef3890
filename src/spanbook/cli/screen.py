"""Lines and tables: coloured and fitted in a terminal, plain and whole in a pipe. Recorded text stays text."""

import os
import re
import shutil
import textwrap
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo
from typing import TextIO

# Text, or text with the name of a rich style.
Part = str | tuple[str, str]

# Control characters, and those that reverse or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LABEL_WIDTH = 10
_PIPE_WIDTH = 120


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fit(text: str, width: int) -> str:
    """Pad or shorten printable text to a number of columns."""
    if width_of(text) <= width:
        return text + " " * (width - width_of(text))
    from rich.cells import set_cell_size

    return set_cell_size(text, width - 1) + "…"


class Screen:
    def __init__(self, file: TextIO, zone: tzinfo | None = None) -> None:
        self.is_terminal = file.isatty()
        self.width = shutil.get_terminal_size().columns if self.is_terminal else _PIPE_WIDTH
        self._file = file
        self._zone = zone
        self._colour = self.is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def line(self, *parts: Part) -> None:
        text = "".join(map(self._paint, parts)).rstrip() + "\n"
        encoding = self._file.encoding or "utf-8"
        self._file.write(text if text.isascii() else text.encode(encoding, "replace").decode(encoding))

    def field(self, label: Part, text: str, style: str = "", *, wrap: bool = True) -> None:
        """A labelled paragraph. Commands are not wrapped, so that they can be copied."""
        name, name_style = (label, "dim") if isinstance(label, str) else label
        room = max(30, self.width - _LABEL_WIDTH)
        text = printable(text)
        lines = textwrap.wrap(text, room, break_on_hyphens=False) if wrap and self.is_terminal else [text]
        for number, each in enumerate(lines):
            self.line((("" if number else name).ljust(_LABEL_WIDTH), name_style), (each, style))

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Part]], right: Collection[str] = ()) -> None:
        """`right` names the columns to align right. In a terminal, the last column gives way first."""
        styled = [
            [(printable(cell), "") if isinstance(cell, str) else (printable(cell[0]), cell[1]) for cell in row]
            for row in rows
        ]
        styled.insert(0, [(printable(header), "bold") for header in headers])
        widths = [max(width_of(text) for text, _ in column) for column in zip(*styled, strict=True)]
        if self.is_terminal:
            widths = [min(width, 48) for width in widths[:-1]] + widths[-1:]
            room = self.width - sum(widths[:-1]) - 2 * (len(widths) - 1)
            widths[-1] = min(widths[-1], max(room, 16))
        for row in styled:
            parts: list[Part] = []
            for header, width, (text, style) in zip(headers, widths, row, strict=True):
                padding = " " * (width - width_of(text))
                shown = (text if width_of(text) <= width else fit(text, width), style)
                parts += [padding, shown, "  "] if header in right else [shown, padding, "  "]
            self.line(*parts)

    def time(self, moment: datetime, precision: str = "seconds") -> str:
        return moment.astimezone(self._zone).isoformat(" ", precision)

    def _paint(self, part: Part) -> str:
        text, style = (part, "") if isinstance(part, str) else part
        if not style or not self._colour:
            return printable(text)
        from rich.style import Style

        return Style.parse(style).render(printable(text))
