"""Tell from the stack who is calling."""

import sys
from collections.abc import Iterator
from types import FrameType


def frames() -> Iterator[FrameType]:
    """Yield the frames of the current stack, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_called_by(*callers: str) -> bool:
    """Whether one of these is running: a package, a module, or a function named as `module.function`."""
    prefixes = tuple(f"{caller}." for caller in callers)
    return any(f"{module_of(frame)}.{frame.f_code.co_name}.".startswith(prefixes) for frame in frames())
