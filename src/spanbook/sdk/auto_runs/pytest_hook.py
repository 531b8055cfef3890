"""pytest's tests. This is no plugin, since `spanbook run` also traces an environment that lacks Spanbook."""

import hashlib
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
        super().__init__(getattr(item, "originalname", None) or item.name, {attrs.SCENARIO: _scenario(item)})
        self.item = item
        self._outcome: str | None = None
        self.has_failed_subtest = False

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
        outcome = "failed" if self.has_failed_subtest and self._outcome == "passed" else self._outcome
        return super()._describe() | {_OUTCOME: outcome, attrs.VERDICT: _VERDICTS.get(outcome or "")}


class _Subtests:
    """A plugin that hears of subtests, since one of unittest's can fail in a test that is reported as passed."""

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = activities.running_test
        if isinstance(test, _Test) and report.failed and hasattr(report, "context"):
            test.has_failed_subtest = True


def _scenario(item: Any) -> str:
    """Return the node id, with a hash in place of any parameter that is prose, since that is often a prompt."""
    scenario: str = item.nodeid
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    for text in sorted((each for each in values if isinstance(each, str)), key=len, reverse=True):
        if len(text.split()) > 1 or not text.isascii():
            escaped = text.encode("unicode_escape")
            digest = "#" + hashlib.sha256(escaped).hexdigest()[:12]
            scenario = scenario.replace(escaped.decode(), digest).replace(text, digest)
    return scenario


def patch(runner: Any) -> None:
    run_phase = runner.call_and_report

    @wraps(run_phase)
    def run_phase_traced(item: Any, when: str, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        # In any phase, since a fixture may be what calls `init`. A replayed test has a scratch store of its own.
        if is_needed() and item.get_closest_marker("spanbook_replay") is None:
            activities.running_test = _Test(item)
            if not item.config.pluginmanager.has_plugin(__name__):
                item.config.pluginmanager.register(_Subtests(), __name__)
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
