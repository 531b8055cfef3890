"""SPANBOOK_PIN names the factors that a rerun puts back to their baseline."""

import os


def pinned(factor: str) -> bool:
    """Whether this rerun should use the baseline of `factor`, such as `model` or `prompt`. It works before `init`."""
    return factor in pins()


def pins() -> list[str]:
    return [name for each in os.environ.get("SPANBOOK_PIN", "").split(",") if (name := each.strip())]
