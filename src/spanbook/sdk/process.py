"""What is recording in this process, and how its faults are kept out of the program."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from spanbook.sdk.launched import Launched
    from spanbook.sdk.tracer import Tracer

P = ParamSpec("P")
R = TypeVar("R")

# None until `init`.
active: "Tracer | None" = None
# None unless `spanbook run` started this process.
launch: "Launched | None" = None


def warn(message: str) -> None:
    with suppress(Exception):
        sys.stderr.write(f"spanbook: {message}\n")


def guarded(function: Callable[P, None]) -> Callable[P, None]:
    """Make a function a no-op before `init`, and keep its faults out of the program."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> None:
        if (tracer := active) is not None:
            try:
                function(*args, **kwargs)
            except Exception as error:
                tracer.fault(error)

    return call


def contained(function: Callable[P, R]) -> Callable[P, R | None]:
    """Like `guarded`, for a function that also runs before `init`, or has a result. After a fault that is None."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if active is not None:
                active.fault(error)
            return None

    return call
