import io

import pytest

from spanbook.features.shared.terminal import Screen, width_of

HEADERS = ["name", "cost per success", "findings"]
ROWS = [["退款 agent", "$1.09", "spinning, tool_failure"], ["b", "$10.50", ""]]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def drawn(file, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("NO_COLOR", "1")
    Screen(file).table(HEADERS, ROWS, right=["cost per success"])
    return file.getvalue().splitlines()


def test_a_pipe_gets_one_whole_line_a_row(monkeypatch):
    assert drawn(io.StringIO(), monkeypatch, 30) == [
        "name        cost per success  findings",
        "退款 agent             $1.09  spinning, tool_failure",
        "b                     $10.50",
    ]


@pytest.mark.parametrize("columns", [30, 45, 80])
def test_a_terminal_gets_every_cell_within_its_width(monkeypatch, columns):
    lines = drawn(Terminal(), monkeypatch, columns)
    assert max(map(width_of, lines)) <= columns
    assert all(any(cell in line for line in lines) for row in ROWS for cell in row)
