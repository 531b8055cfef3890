import os

from hypothesis import settings

IN_CI = bool(os.environ.get("CI"))


def examples(in_ci):
    """For a property test that takes seconds: `make test` tries a fifth as many examples."""
    return settings(max_examples=in_ci if IN_CI else in_ci // 5)
