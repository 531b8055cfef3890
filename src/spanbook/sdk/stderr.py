"""The SDK's only output inside the traced program."""

import sys
from contextlib import suppress


def warn(message: str) -> None:
    with suppress(Exception):
        sys.stderr.write(f"spanbook: {message}\n")
