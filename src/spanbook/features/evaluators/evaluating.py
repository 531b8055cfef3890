"""`spanbook evaluate`: run evaluators over the stored runs that they have not scored yet."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

from msgspec import Struct, structs

from spanbook.content.files import open_redactor
from spanbook.features.evaluators import reading
from spanbook.features.evaluators.operations import Evaluators
from spanbook.features.evaluators.quota import Stopped
from spanbook.features.evaluators.recording import withdraw_results
from spanbook.features.evaluators.rules import ToolRule
from spanbook.features.evaluators.runner import Runner
from spanbook.features.evaluators.subject import Evaluator
from spanbook.features.evaluators.summary import EvaluatorSummary, summarise
from spanbook.features.shared.figures import usd
from spanbook.features.shared.no_match import check_attributes, notes_on_empty
from spanbook.model.batches import batched
from spanbook.model.values import storable
from spanbook.model.wording import did_you_mean
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.store import Store

_POLL_SECONDS = 0.2
_WITHDRAWN_AT_ONCE = 20_000


class Evaluated(EvaluatorSummary, kw_only=True):
    """An evaluator's figures for all the runs that match, and what was done just now."""

    evaluated: int = 0
    withdrawn: int = 0
    # None if the price of a call is not known.
    spent_usd: float | None = 0
    # The runs that it has yet to evaluate, and why it stopped before them.
    left: int = 0
    stopped: str | None = None
    last_error: str | None = None


class EvaluationReport(Struct):
    evaluators: list[Evaluated]
    notes: list[str]


def evaluate(
    store: Store,
    evaluators: list[Evaluator],
    runs: Evaluators,
    *,
    limit: int | None = None,
    again: bool = False,
    withdraw: bool = False,
    progress: Callable[[int, int], None] = lambda done, whole: None,
) -> EvaluationReport:
    """Give each evaluator up to `limit` of the runs. With `again`, that includes those that it has scored."""
    with store.read() as snapshot:
        where = runs.run_filter(snapshot, store.settings)
        check_attributes(snapshot, where)
        matching = reading.finished_runs(snapshot, where.sql())
        notes = [] if matching else notes_on_empty(snapshot, where, "none has finished") or ["No run has finished."]
        notes += _notes_on_tools(snapshot, evaluators) if matching else []
        chosen = [
            {run: spans for run, spans in reading.own_runs(snapshot, store.settings, each).items() if run in matching}
            if each.where
            else matching
            for each in evaluators
        ]
    tasks = [_Task(store, each, own, limit, again) for each, own in zip(evaluators, chosen, strict=True)]
    if matching and withdraw:
        for task in tasks:
            task.withdraw()
    elif matching:
        # Nothing is paid for unless it can be stored.
        store.check_writable()
        _run_side_by_side(tasks, progress)
    with store.read() as snapshot:
        # By id, since a filter such as --unjudged no longer keeps the runs that it chose.
        is_filtered = where.sql()[0] != "true"
        summaries = summarise(snapshot, (one_of("run", matching) if is_filtered else "true", {}))
    return EvaluationReport([task.report(summaries) for task in tasks], notes)


def _notes_on_tools(snapshot: Snapshot, evaluators: list[Evaluator]) -> list[str]:
    """Point out a tool that may be misspelt, since every run would keep a rule against calling it."""
    named = [(each.name, tool) for each in evaluators if isinstance(each.check, ToolRule) for tool in each.check.names]
    called = (
        {tool for (tool,) in snapshot.rows("SELECT DISTINCT name FROM claims WHERE kind != 'llm'")} if named else ()
    )
    notes = []
    for name, tool in named:
        if tool not in called:
            note = f"No stored run has called `{tool}`, which `{name}` names"
            advice = did_you_mean(tool.lower(), called, form="`{}`")
            notes.append(f"{note}; {advice}" if advice else f"{note}.")
    return notes


class _Task:
    """One evaluator's part of the work."""

    def __init__(
        self, store: Store, evaluator: Evaluator, runs: dict[str, int], limit: int | None, again: bool
    ) -> None:
        self.stop = threading.Event()
        self.runner = Runner(store, evaluator, self.stop)
        self.due = 0
        self._store, self._evaluator, self._runs, self._limit, self._again = store, evaluator, runs, limit, again
        self._withdrawn = 0
        self._stopped: str | None = None

    def run(self) -> None:
        has_lease = self.runner.lease.acquire(self.stop)
        with ExitStack() as stack:
            stack.enter_context(closing(self.runner))
            stack.callback(self.runner.lease.release)
            self.due = len(due := self._due())
            try:
                if has_lease:
                    self.runner.run(due[: self._limit])
                elif due:
                    self._stopped = "another process is running it"
            except Stopped as stopped:
                self._stopped = str(stopped)

    def withdraw(self) -> None:
        for run_ids in batched(self._runs, _WITHDRAWN_AT_ONCE):
            self._withdrawn += withdraw_results(self._store, self._evaluator, run_ids)

    def report(self, summaries: list[EvaluatorSummary]) -> Evaluated:
        own, runner = (self._evaluator.name, self._evaluator.version), self.runner
        summary = next((each for each in summaries if (each.name, each.version) == own), EvaluatorSummary(*own))
        last_error = None
        if failed := runner.last_error:
            redactor = open_redactor(self._store.settings)
            message = "" if redactor.minimal else redactor.first_line(storable(failed.reason or ""))
            last_error = f"{failed.error}: {message}" if message else failed.error
        return Evaluated(
            **structs.asdict(summary),
            evaluated=runner.evaluated,
            withdrawn=self._withdrawn,
            spent_usd=usd(runner.cost_nanos),
            left=self.due - runner.evaluated,
            stopped=self._stopped,
            last_error=last_error,
        )

    def _due(self) -> list[str]:
        """List the runs without a score. Those that had an error go last, so that they cannot use up a budget."""
        with self.runner.reading() as snapshot:
            scored = set() if self._again else reading.scored_runs(snapshot, self._evaluator)
            tried = reading.tried_runs(snapshot, self._evaluator)
        due = [each for each in self._runs.items() if each not in scored]
        return [run for run, _ in sorted(due, key=tried.__contains__)]


def _run_side_by_side(tasks: list[_Task], progress: Callable[[int, int], None]) -> None:
    with ThreadPoolExecutor(len(tasks)) as pool:
        futures = [pool.submit(task.run) for task in tasks]
        try:
            while wait(futures, _POLL_SECONDS).not_done:
                progress(sum(task.runner.evaluated for task in tasks), sum(task.due for task in tasks) + 1)
        finally:
            for task in tasks:
                task.stop.set()
    for future in futures:
        future.result()
