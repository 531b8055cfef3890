"""The collector's metrics: those of the agents' work, and those of its own health."""

import time

from spanbook.interfaces.http.ingest_scheduler import IngestScheduler
from spanbook.interfaces.http.otlp_receiver import Intake
from spanbook.model.metrics import Family, Series

# Below Prometheus's own time limit. After it, the last figures are given, with a lag that says so.
_WAIT_SECONDS = 5


class Metrics:
    def __init__(self, intake: Intake, scheduler: IngestScheduler) -> None:
        self._intake = intake
        self._scheduler = scheduler
        self._start_ns = time.time_ns()

    async def collect(self) -> list[Family]:
        scheduler, intake = self._scheduler, self._intake
        # Read first, since catching up would hide it.
        lag, backlog = scheduler.lag_seconds, scheduler.backlog_bytes
        await scheduler.catch_up(_WAIT_SECONDS, measure=True)
        requests = [Series({"signal": name, "status": str(status)}, n) for (name, status), n in intake.requests.items()]
        records = [Series({"signal": name, "outcome": outcome}, n) for (name, outcome), n in intake.records.items()]
        own = [
            Family("requests", "counter", "{request}", "Export requests, by HTTP status or its like", requests),
            Family("records", "counter", "{record}", "Records received, repeats included", records),
            Family("fold_failures", "counter", "{fold}", "Folds that failed", [Series({}, scheduler.failures)]),
            Family("lag", "gauge", "s", "How long the oldest record has waited for a fold", [Series({}, lag)]),
            Family("backlog", "gauge", "By", "Journal that waits for a fold", [Series({}, backlog)]),
        ]
        for family in own:
            family.name, family.start_ns = f"spanbook.collector.{family.name}", self._start_ns
        return [family for family in (*scheduler.families, *own) if family.series]
