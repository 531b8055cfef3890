"""What one check found."""

from typing import Literal

from msgspec import Struct


class Check(Struct):
    name: str
    status: Literal["passed", "failed", "not_checked"]
    detail: str
    mend: str | None = None
    # A serious failure loses or leaks data, or stops commands. Any other makes answers poorer.
    serious: bool = False


def judge(name: str, passed: bool, detail: str, mend: str, *, serious: bool = False) -> Check:
    """Make a passed or failed check, whose detail reads the same either way."""
    return Check(name, "passed", detail) if passed else Check(name, "failed", detail, mend, serious)
