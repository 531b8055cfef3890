"""The server's parts for each workspace. They are made when a request comes, and closed when it has been idle."""

import asyncio
import gc
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Self

from spanbook.errors import SpanbookError
from spanbook.interfaces.http import limits
from spanbook.interfaces.http.ingest_scheduler import PRUNE_SECONDS, IngestScheduler
from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.metrics import Metrics
from spanbook.interfaces.http.otlp_receiver import Receiver
from spanbook.interfaces.http.reader import Reader
from spanbook.interfaces.http.worker_process import Job, WorkerProcess
from spanbook.journal.reader import Journal
from spanbook.settings import DEFAULT_WORKSPACE, Settings, in_workspace
from spanbook.storage.workspaces import workspace_names

_TICK_SECONDS = 1
# Memory is given back this long after the last of several workspaces has closed.
_RELEASE_SECONDS = 2

_log = logging.getLogger("spanbook.server")


class Workspace:
    def __init__(self, settings: Settings, worker: WorkerProcess) -> None:
        self.settings = settings
        self.scheduler = IngestScheduler(settings, worker)
        self.receiver = Receiver(settings, self.scheduler)
        self.metrics = Metrics(self.receiver, self.scheduler)
        self.reader = Reader(settings, self.scheduler)
        self.ingesting: asyncio.Task[None] | None = None
        # The requests in progress, and when the last one ended.
        self.requests = 0
        self.used_at = time.monotonic()

    @property
    def is_busy(self) -> bool:
        return bool(self.requests) or self.scheduler.has_work or self.receiver.is_over_rate or self.metrics.is_scraped

    def start(self) -> Self:
        self.ingesting = asyncio.create_task(self.scheduler.run())
        return self

    def close(self) -> None:
        if self.ingesting is not None:
            self.ingesting.cancel()
        self.scheduler.close()
        self.reader.close()


class Workspaces:
    """Opens and closes workspaces, of which `default` is always open. Use it only from the event loop."""

    def __init__(self, settings: Settings, worker: WorkerProcess) -> None:
        self.default = Workspace(settings, worker)
        self._settings = settings
        self._worker = worker
        self._open = {DEFAULT_WORKSPACE: self.default}
        self._opening = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._closing: set[asyncio.Task[None]] = set()
        self._release_at = math.inf
        self._errors: dict[str, str] = {}
        # Pushed metrics are counted by each open workspace, so none is then closed for being idle.
        self.are_metrics_pushed = False

    def opened(self) -> list[Workspace]:
        return list(self._open.values())

    @asynccontextmanager
    async def using(self, name: str) -> AsyncIterator[Workspace]:
        workspace = self._open.get(name) or await self._opened(name)
        workspace.requests += 1
        try:
            yield workspace
        finally:
            workspace.requests -= 1
            workspace.used_at = time.monotonic()

    async def run(self) -> None:
        """Ingest, close the idle workspaces, and see to the closed ones. It ends only by a fault."""
        self.default.start()
        await asyncio.gather(self._watch(), self._keep_up())

    def close(self) -> None:
        for workspace in self._open.values():
            workspace.close()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if time.monotonic() > self._release_at:
                self._release_at = math.inf
                await asyncio.to_thread(gc.collect)
            self._make_room()
            for workspace in self.opened():
                if workspace.ingesting is not None and workspace.ingesting.done():
                    workspace.ingesting.result()
                if workspace is not self.default and self._is_due_to_close(workspace):
                    self._close(workspace)

    async def _opened(self, name: str) -> Workspace:
        async with self._opening[name]:
            if name not in self._open:
                self._make_room()
                try:
                    settings = in_workspace(self._settings, name)
                    # The redactor needs the store's key, which the ingest process settles.
                    if error := (await self._worker.call(settings, Job(only_open=True))).error:
                        raise SpanbookError(error)
                    self._open[name] = Workspace(settings, self._worker).start()
                except (SpanbookError, OSError) as error:
                    self._report(name, error)
                    raise Refusal(503, "this workspace cannot be opened, and the server's log says why") from None
                self._errors.pop(name, None)
            return self._open[name]

    def _make_room(self) -> None:
        """Close the workspaces that have been idle for longest, while many are open."""
        idle = [each for each in self._open.values() if each is not self.default and self._is_idle(each)]
        for workspace in sorted(idle, key=lambda each: -each.used_at)[limits.IDLE_WORKSPACES :]:
            self._close(workspace)

    def _is_idle(self, workspace: Workspace) -> bool:
        return not (workspace.is_busy or self.are_metrics_pushed)

    def _is_due_to_close(self, workspace: Workspace) -> bool:
        if self._is_idle(workspace) and time.monotonic() - workspace.used_at > limits.WORKSPACE_IDLE_SECONDS:
            return True
        # With new settings, the next request opens it again. A file that is wrong may have been meant to hide text.
        with suppress(SpanbookError):
            if in_workspace(self._settings, workspace.settings.workspace) == workspace.settings:
                return False
        return True

    def _close(self, workspace: Workspace) -> None:
        del self._open[workspace.settings.workspace]
        self._closing.add(task := asyncio.create_task(self._close_when_unused(workspace)))
        task.add_done_callback(self._closing.discard)
        self._release_at = time.monotonic() + _RELEASE_SECONDS

    async def _close_when_unused(self, workspace: Workspace) -> None:
        while workspace.requests:
            await asyncio.sleep(_TICK_SECONDS)
        workspace.close()
        if workspace.settings.workspace not in self._open:
            await self._worker.call(workspace.settings, Job(only_close=True))

    async def _keep_up(self) -> None:
        """Open in turn the workspaces that have journals to ingest or something to prune, though nobody asks."""
        for round_number in count():
            try:
                names = await asyncio.to_thread(workspace_names, self._settings)
            except (SpanbookError, OSError):
                names = []
            for name in names:
                if name not in self._open and self._needs_upkeep(name):
                    with suppress(Refusal):
                        async with self.using(name) as workspace:
                            # At the start, other collectors may have a backlog that sampling must wait for.
                            await workspace.scheduler.catch_up(PRUNE_SECONDS, prune=round_number > 0)
            await asyncio.sleep(PRUNE_SECONDS)

    def _needs_upkeep(self, name: str) -> bool:
        try:
            settings = in_workspace(self._settings, name)
            ages = (settings.retain_content, settings.retain_detail, settings.retain_summaries, settings.retain_audit)
            return (
                any(ages) or min(settings.head_sample, settings.tail_sample) < 1 or bool(Journal(settings.home).sizes())
            )
        except (SpanbookError, OSError) as error:
            self._report(name, error)
            return False

    def _report(self, name: str, error: Exception) -> None:
        if self._errors.get(name) != str(error):
            _log.error("cannot open the workspace %s: %s", name, error)
        self._errors[name] = str(error)
