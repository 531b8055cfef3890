"""Runs, and the verifiers that judge them."""

from collections.abc import Mapping
from typing import Any

from spanbook.model import attrs, records
from spanbook.model.records import StopReason, verdict_of
from spanbook.model.tool_errors import PAUSED
from spanbook.sdk import failures
from spanbook.sdk.process import if_tracing
from spanbook.sdk.spans import Span


class Run(Span):
    @property
    def id(self) -> str | None:
        """The run's id, which the commands call RUN. None if the run is not being recorded."""
        return self.record.trace_id if self.record else None

    @if_tracing
    def finish(self, stop_reason: StopReason = "done", *, verdict: bool | str | None = None) -> None:
        """Say why the run stopped and, if that is known, whether it passed. The run ends with its block."""
        self.set({attrs.STOP_REASON: stop_reason, attrs.VERDICT: verdict_of(verdict)})

    def _relabel(self, labels: Mapping[str, Any]) -> None:
        """Add attributes and write the span again, even if it has ended."""
        if (record := self.record) is not None:
            record.attributes = record.attributes | self._redacted(labels)
            record.revision += 1
            self._journal.append(record)

    def _note_exception(self, record: records.Span, error: BaseException) -> None:
        super()._note_exception(record, error)
        if failures.is_failure(error) and record.attributes.get(attrs.STOP_REASON, "done") == "done":
            record.attributes[attrs.STOP_REASON] = failures.stop_reason(error)
        elif failures.decision_of(error) == PAUSED:
            record.attributes.setdefault(attrs.STOP_REASON, "interrupted")


class Verifier(Span):
    @if_tracing
    def verdict(self, passed: bool | str, reason: str | None = None) -> None:
        """Say whether the check passed. A run without a verdict of its own takes that of its last verifier."""
        self.set({attrs.VERDICT: verdict_of(passed), attrs.REASON: reason})
