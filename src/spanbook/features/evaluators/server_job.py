"""The job of `serve` that runs evaluators over a sample of new runs."""

import hashlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import closing, suppress

from spanbook.errors import Unavailable
from spanbook.features.evaluators import reading
from spanbook.features.evaluators.loading import load_evaluators
from spanbook.features.evaluators.quota import OverBudget
from spanbook.features.evaluators.runner import Runner
from spanbook.features.evaluators.subject import Evaluator
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.job_process import repeat
from spanbook.model.records import HOUR
from spanbook.model.sampling import is_sampled
from spanbook.settings import Settings
from spanbook.storage.control.jobs import Cursor
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.store import Store

_HOUR = f"start_ns // {HOUR}"
# It changes when a run comes, goes, grows or gets a verdict, which an evaluator's `where` may ask for.
_CHECKSUMS = f"""SELECT {_HOUR}, count(*), count(verdict), sum(spans), sum(start_ns % 1000000007)
    FROM runs WHERE {reading.FINISHED} GROUP BY ALL"""
_HOURS_AT_ONCE = 500
# The last spans and the content of a run may come a little after its end.
_SETTLE_SECONDS = 2
# Looking for new runs takes a bounded share of the time, however large the store is.
_REST_SECONDS, _REST_PER_LOOK = 1, 10
_REST_AFTER_FAILURE_SECONDS, _REST_OVER_BUDGET_SECONDS = 10, 300


class Follower:
    """Gives one evaluator the runs that have finished since it was first served."""

    def __init__(self, store: Store, evaluator: Evaluator, stop: threading.Event) -> None:
        self._settings, self._evaluator, self._stop = store.settings, evaluator, stop
        self._runner, self._cursor = Runner(store, evaluator, stop), Cursor(store.settings, evaluator.job)
        # The revision of the runs in which nothing was left to do.
        self._revision: Hashable = None
        self._looking_seconds = 0.0

    def start_cursor(self) -> None:
        """Note the runs that are stored already, unless that was done before, so that they are left alone."""
        if self._cursor.checksums():
            return
        older_runs = defaultdict(list)
        with self._runner.reading() as snapshot:
            checksums = _checksums(snapshot)
            for tables in snapshot.parts():
                for hour, run, spans in tables.rows(f"SELECT {_HOUR}, run, spans FROM runs WHERE {reading.FINISHED}"):
                    older_runs[hour].append(_hashed(run, spans))
        self._cursor.start(checksums, older_runs)

    def check(self) -> None:
        """Raise SpanbookError if the evaluator's `where` cannot be read."""
        with self._runner.reading() as snapshot:
            reading.own_runs(snapshot, self._settings, self._evaluator, "false")

    def follow(self) -> None:
        """Catch up again and again until stopped. After a failure, the same runs are tried again."""
        with closing(self._runner):
            repeat(self.catch_up, self._stop, self._rest_seconds, f"{self._evaluator.job} waits")

    def catch_up(self) -> None:
        """Evaluate the new runs of the hours that have changed, unless another process is at it."""
        self._runner.save()
        if not (changed := self._changed_hours()) or not self._runner.lease.hold():
            return
        try:
            due = self._due(changed)
            if due and not self._stop.wait(_SETTLE_SECONDS):
                self._runner.run(due)
            if not self._stop.is_set():
                self._cursor.advance(changed)
        finally:
            self._runner.lease.release()

    def _rest_seconds(self, error: Exception | None) -> float:
        if error is None:
            return max(_REST_SECONDS, self._looking_seconds * _REST_PER_LOOK)
        return _REST_OVER_BUDGET_SECONDS if isinstance(error, OverBudget) else _REST_AFTER_FAILURE_SECONDS

    def _changed_hours(self) -> dict[int, str]:
        with self._runner.reading() as snapshot:
            if (revision := snapshot.revision("runs")) == self._revision:
                return {}
            began = time.monotonic()
            checksums = _checksums(snapshot)
            self._looking_seconds = time.monotonic() - began
        self.start_cursor()
        handled = self._cursor.checksums()
        changed = sorted((hour for hour in checksums if checksums[hour] != handled.get(hour)), reverse=True)
        self._revision = None if changed else revision
        return {hour: checksums[hour] for hour in changed[:_HOURS_AT_ONCE]}

    def _due(self, hours: dict[int, str]) -> list[str]:
        evaluator, older = self._evaluator, self._cursor.older_runs(hours)
        # Experiments stay out, as they do of the metrics.
        condition = f"{RunFilter().metrics_sql()[0]} AND {one_of(f'({_HOUR})', hours)}"
        with self._runner.reading() as snapshot:
            runs = reading.own_runs(snapshot, self._settings, evaluator, reading.untried(evaluator, condition))
        return [
            run
            for run, spans in runs.items()
            # Not by the id itself, or the sample would be among the runs that head sampling favours.
            if is_sampled(f"evaluate {run}", evaluator.sample)
            if _hashed(run, spans) not in older
        ]


def _checksums(snapshot: Snapshot) -> dict[int, str]:
    return {hour: " ".join(map(str, sums)) for hour, *sums in snapshot.rows(_CHECKSUMS)}


def _hashed(run: str, spans: int) -> str:
    return hashlib.blake2b(f"{run} {spans}".encode(), digest_size=8).hexdigest()


def start(settings: Settings, arguments: list[str], stop: threading.Event) -> list[Callable[[], None]]:
    """Load the evaluators of a file, and return what to run until `stop`."""
    [path], store = arguments, Store(settings)
    followers = [Follower(store, each, stop) for each in load_evaluators(path)]
    # A collector starts even while its database is unreachable.
    with suppress(Unavailable):
        for follower in followers:
            follower.check()
            follower.start_cursor()
    return [follower.follow for follower in followers]
