import os
import sys

import pytest
from hypothesis import settings

IN_CI = bool(os.environ.get("CI"))


def examples(in_ci):
    """For a property test that takes seconds: `make test` tries a fifth as many examples."""
    return settings(max_examples=in_ci if IN_CI else in_ci // 5)


def mostly_slow(cases, every):
    """For many cases of one kind: `make test` runs the first of each `every`."""
    listed = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*case, marks=pytest.mark.slow if at % every else ()) for at, case in enumerate(listed)]


def lines_run(work):
    """How many lines of Python `work` runs: a measure of effort that a busy machine does not change."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return lines
