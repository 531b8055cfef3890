"""pytest's tests. This is no plugin, since `spanbook run` also traces an environment that lacks Spanbook."""

import sys
from functools import wraps
from typing import Any

from spanbook.model import attrs
from spanbook.sdk import activities
from spanbook.sdk.auto_runs.auto_run import AutoRun, is_needed

_OUTCOME = "test.case.result.status"
# A test that fails as expected has still failed, and one that is skipped was not judged.
_VERDICTS = {"passed": "pass", "xpassed": "pass", "failed": "fail", "xfailed": "fail", "error": "fail"}


class _Test(AutoRun):
    def __init__(self, item: Any) -> None:
        super().__init__(getattr(item, "originalname", None) or item.name, {attrs.SCENARIO: item.nodeid})
        self.item = item
        self._outcome: str | None = None

    def take_report(self, report: Any) -> None:
        """Note how one phase went: set-up, the call or tear-down."""
        if report.failed and report.when != "call":
            self._outcome = "error"
            self.fail(f"the test's {report.when} failed")
        elif hasattr(report, "wasxfail"):
            self._outcome = "xpassed" if report.passed else "xfailed"
        elif report.skipped or report.when == "call":
            self._outcome = report.outcome
            error = getattr(sys, "last_value", None)
            # A failed assertion judges the run, and any other exception cut it short.
            if report.failed and isinstance(error, Exception) and not isinstance(error, AssertionError):
                self.fail(error)

    def _describe(self) -> dict[str, Any]:
        return super()._describe() | {_OUTCOME: self._outcome, attrs.VERDICT: _VERDICTS.get(self._outcome or "")}


def patch(runner: Any) -> None:
    run_phase = runner.call_and_report

    @wraps(run_phase)
    def run_phase_traced(item: Any, when: str, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        # In any phase, since a fixture may be what calls `init`. A replayed test has a scratch store of its own.
        if is_needed() and item.get_closest_marker("spanbook_replay") is None:
            activities.running_test = _Test(item)
        test = activities.running_test
        # A test may run pytest itself.
        if not isinstance(test, _Test) or test.item is not item:
            return run_phase(item, when, *args, **kwargs)
        try:
            report = run_phase(item, when, *args, **kwargs)
        except BaseException as error:
            _end(test, error)
            raise
        test.take_report(report)
        if when == "teardown":
            _end(test, None)
        return report

    runner.call_and_report = run_phase_traced


def _end(test: _Test, error: BaseException | None) -> None:
    activities.running_test = None
    test.end(error)
