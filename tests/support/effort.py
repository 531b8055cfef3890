import os
import sys

from hypothesis import settings

IN_CI = bool(os.environ.get("CI"))


def examples(in_ci):
    """For a property test that takes seconds: `make test` tries a fifth as many examples."""
    return settings(max_examples=in_ci if IN_CI else in_ci // 5)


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
