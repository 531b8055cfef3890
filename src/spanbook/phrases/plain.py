"""Text, with or without a style."""

from spanbook.model.printable import printable as printable

# Text, or text with the name of a style: a colour, `bold` or `dim`.
Part = str | tuple[str, str]
