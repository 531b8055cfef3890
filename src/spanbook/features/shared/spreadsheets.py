"""Keep a cell of a CSV file text, where a spreadsheet would run it as a formula."""

import re

# A spreadsheet runs a cell that begins so, and some begin a cell at each semicolon. An apostrophe keeps it text.
_FORMULA = re.compile(r"""(^|;)(?='*[\s"]*[=+\-@])""")
_ESCAPED = re.compile(r"""(^|;)'(?='*[\s"]*[=+\-@])""")


def escape_formulas(cell: str) -> str:
    return _FORMULA.sub(r"\1'", cell)


def unescape_formulas(cell: str) -> str:
    return _ESCAPED.sub(r"\1", cell)
