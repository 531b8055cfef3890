"""What is recorded about an exception."""

import sys
from collections.abc import Iterator
from types import TracebackType

from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.tool_errors import control_flow
from spanbook.sdk.stack import module_of

# Causes can form a ring, and a group can hold an error for each of many tasks.
_DEEPEST_CAUSE = 4
_MOST_MEMBERS = 15
_OWN_MODULES = ("spanbook.sdk.", "spanbook.replay.recording.")


def is_failure(error: BaseException) -> bool:
    """Whether an exception is a failure, and not Python leaving a block or a framework pausing or handing off."""
    if isinstance(error, SystemExit):
        return error.code not in (0, None)
    return not isinstance(error, GeneratorExit | StopIteration | StopAsyncIteration) and not decision_of(error)


def decision_of(error: BaseException) -> str | None:
    """What a framework does by raising this, if it is control flow."""
    return next(filter(None, (control_flow(kind.__name__) for kind in type(error).__mro__)), None)


def stop_reason(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    asyncio = sys.modules.get("asyncio")
    return "aborted" if asyncio and isinstance(error, asyncio.CancelledError) else "error"


def message(cause: BaseException | str) -> str:
    try:
        return str(cause)
    except Exception:
        return ""


def whole(cause: BaseException | str, depth: int = 0) -> str:
    """The message, and on later lines the notes, a group's members and the error that it was raised from."""
    text = message(cause)
    # Without a message, the next line would be taken for one.
    if isinstance(cause, str) or not (depth or text.strip()) or depth >= _DEEPEST_CAUSE:
        return text
    notes = vars(cause).get("__notes__")
    members = cause.exceptions[:_MOST_MEMBERS] if isinstance(cause, BaseExceptionGroup) else ()
    causes = (each for each in (*members, cause.__cause__) if each is not None)
    lines = [f"Caused by {type(each).__name__}: {whole(each, depth + 1)}" for each in causes]
    return "\n".join([text, *map(message, notes if isinstance(notes, list) else ()), *lines])


def classify(cause: BaseException | str, error_class: str | None) -> Attributes:
    """Return the attributes for a failure's type and class. Built-in exceptions suggest a class if none is given."""
    if isinstance(cause, str):
        return {attrs.ERROR_TYPE: cause.strip().partition("\n")[0], attrs.ERROR_CLASS: error_class}
    if error_class is None and isinstance(cause, TimeoutError | ConnectionError):
        error_class = "transport"
    if error_class is None and isinstance(cause, PermissionError):
        error_class = "permission"
    return {attrs.ERROR_TYPE: type(cause).__name__, attrs.ERROR_CLASS: error_class}


def identify(error: BaseException) -> tuple[int, ...]:
    """Identify an exception without keeping it alive. Its `id` alone is soon given to the next one."""
    places = [(id(entry.tb_frame.f_code), entry.tb_lasti) for entry in traceback_entries(error)]
    return (id(error), *places[-1]) if places else (id(error),)


def traceback_entries(error: BaseException) -> Iterator[TracebackType]:
    """Yield the entries of an exception's traceback, and last the one that raised it."""
    entry = error.__traceback__
    while entry is not None:
        yield entry
        entry = entry.tb_next


def describe(error: BaseException) -> Attributes:
    """Return an exception's type and its stack, without Spanbook's own frames."""
    frames = [
        f'File "{entry.tb_frame.f_code.co_filename}", line {entry.tb_lineno}, in {entry.tb_frame.f_code.co_name}'
        for entry in traceback_entries(error)
        if not module_of(entry.tb_frame).startswith(_OWN_MODULES)
    ]
    return {attrs.EXCEPTION_TYPE: type(error).__name__, attrs.STACK: "\n".join(frames)}
