"""What is recording in this process, and how its faults are kept out of the program."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar

from spanbook.model.records import Attributes
from spanbook.sdk.span_state import SpanState
from spanbook.sdk.tracer import LaunchNotes, Tracer

P = ParamSpec("P")
R = TypeVar("R")


class Launch(LaunchNotes, Protocol):
    """The command that `spanbook run` is recording, which is a run of its own. `launched.py` implements it."""

    name: str
    run_id: str
    folder: str
    # What its flags say of every run. It overrides what the program says.
    resource: Attributes
    # Whether the command is an experiment's attempt.
    is_attempt: bool
    # Whether this process has taken a request or task from outside.
    is_serving: bool

    def note_serving(self) -> None: ...
    def run(self, tracer: Tracer) -> SpanState | None: ...
    def label(self, tracer: Tracer, labels: Mapping[str, Any]) -> None: ...


# None until `init`.
active: Tracer | None = None
# None unless `spanbook run` started this process.
launch: Launch | None = None


def if_tracing(function: Callable[P, None]) -> Callable[P, None]:
    """Make a function a no-op before `init`, and keep its faults out of the program."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> None:
        if (tracer := active) is not None:
            try:
                function(*args, **kwargs)
            except Exception as error:
                tracer.fault(error)

    return call


def catch_faults(function: Callable[P, R]) -> Callable[P, R | None]:
    """Like `if_tracing`, for a function that also runs before `init`, or has a result. After a fault that is None."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if active is not None:
                active.fault(error)
            return None

    return call
