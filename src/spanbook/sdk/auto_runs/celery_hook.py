"""Celery's tasks, in any kind of pool."""

from typing import Any

from spanbook.model.records import Link
from spanbook.model.w3c import format_headers, parse_headers
from spanbook.sdk import activities
from spanbook.sdk.auto_runs.auto_run import AutoRun, is_needed

# Not `traceparent`, which would make a span that only Spanbook has the parent in the program's own tracing.
_QUEUED_IN = "spanbook_queued_in"


class _Task(AutoRun):
    def __init__(self, task: Any) -> None:
        attributes = {"celery.task_id": task.request.id, "celery.retries": task.request.retries}
        super().__init__(task.name, attributes, is_served=not task.request.is_eager)
        self.task_id = task.request.id
        self.outside = activities.known()
        self._queued_in = task.request.get(_QUEUED_IN) or task.request.get("traceparent") or ""

    def _links(self) -> tuple[Link, ...]:
        sender = parse_headers([("traceparent", str(self._queued_in))])
        return () if sender is None else (Link(sender.trace_id, sender.span_id),)


def patch(signals: Any) -> None:
    signals.before_task_publish.connect(_name_sender)
    signals.task_prerun.connect(_begin)
    signals.task_failure.connect(_note_failure)
    signals.task_retry.connect(_note_retry)
    signals.task_postrun.connect(_end)


def _name_sender(headers: dict[str, Any], **signal: Any) -> None:
    if (span := activities.current_span()) is not None and span.context is not None:
        headers[_QUEUED_IN] = format_headers(span.context)["traceparent"]


def _begin(task: Any, **signal: Any) -> None:
    caller = activities.known()
    # An eager task is a plain call within the request or task that made it.
    is_nested = task.request.is_eager and caller is not None and caller.is_auto_run and caller.end_ns is None
    if is_needed() and not is_nested:
        _Task(task).begin()


def _note_failure(task_id: str, exception: BaseException, **signal: Any) -> None:
    if (task := _current(task_id)) is not None:
        task.fail(exception)


def _note_retry(request: Any, reason: Any, **signal: Any) -> None:
    if (task := _current(request.id)) is not None:
        task.fail(getattr(reason, "exc", None) or reason)


def _end(task_id: str, **signal: Any) -> None:
    if (task := _current(task_id)) is not None:
        task.end()
        activities.variable.set(task.outside)


def _current(task_id: str) -> _Task | None:
    activity = activities.known()
    return activity if isinstance(activity, _Task) and activity.task_id == task_id else None
