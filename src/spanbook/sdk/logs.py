"""Write a log record."""

from typing import Any

from spanbook.model.records import Attributes, Log, log_level
from spanbook.sdk import activities, process


def write_log(event: str, level: str, fields: Attributes, body: Any, scope: str) -> None:
    """Journal a log against the current span. Outside a span its ids stay empty."""
    tracer, span = process.active, activities.current_span()
    if tracer is None:
        return
    log = Log(0, log_level(level) or "INFO", str(event), fields, body=body, scope=scope)
    if span is not None and span.record is not None:
        log.time_ns, log.trace_id, log.span_id = span.now(), span.record.trace_id, span.record.span_id
    else:
        log.time_ns = tracer.clock.time_ns()
    tracer.redactor.record(log)
    activities.mark_log(tracer, log)
    tracer.journal.append(log)
