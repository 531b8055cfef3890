"""Text that cannot act on what shows it."""

import re

# Text, or text with the name of a style: a colour, `bold` or `dim`.
Part = str | tuple[str, str]

# Control characters, and those that reverse or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
