"""The bridge from the `logging` module. It is a module of its own so that `logging` loads only on demand."""

import logging

from spanbook.model import attrs
from spanbook.model.records import LOG_LEVELS
from spanbook.sdk import failures
from spanbook.sdk.logs import write_log
from spanbook.sdk.process import if_tracing
from spanbook.sdk.stack import frames

_BUILT_IN_FIELDS = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


class JournalHandler(logging.Handler):
    @if_tracing
    def emit(self, record: logging.LogRecord) -> None:
        fields = {key: value for key, value in vars(record).items() if key not in _BUILT_IN_FIELDS}
        if record.exc_info and record.exc_info[1] is not None:
            error = record.exc_info[1]
            fields |= failures.describe(error) | {attrs.EXCEPTION_MESSAGE: failures.whole(error)}
        literal = _is_literal(record)
        event = record.msg if literal else f"{record.name} at {record.filename}:{record.lineno}"
        body = None if literal and not record.args else record.getMessage()
        level = LOG_LEVELS[min(max(record.levelno // 10, 0), len(LOG_LEVELS) - 1)]
        # A scope other than our own makes the redactor treat `extra` fields as foreign.
        write_log(str(event), level, fields, body, f"logging:{record.name}")


def _is_literal(record: logging.LogRecord) -> bool:
    """Whether the message is written out in the caller's source. An f-string may hold anything."""
    for frame in frames():
        if frame.f_lineno == record.lineno and frame.f_code.co_filename == record.pathname:
            return any(constant is record.msg for constant in frame.f_code.co_consts) and type(record.msg) is str
    return False
