"""Text, with or without a style."""

# Text, or text with the name of a style: a colour, `bold` or `dim`.
Part = str | tuple[str, str]
