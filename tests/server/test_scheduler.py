"""When the ingest process is given which job."""

import asyncio

from spanbook.interfaces.http.ingest_scheduler import IngestScheduler
from spanbook.interfaces.http.worker_process import Report
from spanbook.settings import load_settings


class Backlog:
    """An ingest process with some rounds of analysis to do."""

    def __init__(self, rounds):
        self.rounds, self.jobs = rounds, []

    async def call(self, settings, job):
        self.rounds -= job.update_summaries
        self.jobs.append(job)
        return Report(has_summaries_due=self.rounds > 0)


def test_analysis_goes_on_without_a_pause_until_its_backlog_is_gone(monkeypatch):
    monkeypatch.setattr("spanbook.interfaces.http.ingest_scheduler._INGEST_SECONDS", 1000)
    process = Backlog(30)

    async def work_it_off():
        scheduler = IngestScheduler(load_settings(), process)
        running = asyncio.create_task(scheduler.run())
        while process.rounds:
            await asyncio.sleep(0.01)
        assert await scheduler.catch_up(30)
        running.cancel()
        scheduler.close()

    asyncio.run(asyncio.wait_for(work_it_off(), 60))
    assert sum(job.update_summaries for job in process.jobs) == 30
