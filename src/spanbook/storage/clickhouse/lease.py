"""The right to run a job, among homes that share a ClickHouse database and perhaps no control database."""

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from spanbook.errors import SpanbookError
from spanbook.storage.clickhouse import heartbeats
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.control.jobs import Lease

if TYPE_CHECKING:
    from spanbook.storage.clickhouse.engine import ClickHouseEngine


class ClickHouseLease(Lease):
    """A process claims the job by a heartbeat, and then looks whether it is alone. Two that meet both give way."""

    def __init__(self, engine: "ClickHouseEngine", job: str) -> None:
        super().__init__(engine.settings, job)
        self._engine, self._name, self._role = engine, os.urandom(8).hex(), f"job {job}"
        # When the claim is next renewed, or None without one.
        self._beat_at: float | None = None

    def hold(self) -> bool:
        if super().hold() and self._claim():
            return True
        self.release()
        return False

    def release(self) -> None:
        had_claim, self._beat_at = self._beat_at is not None, None
        # A claim that cannot be given up runs out.
        with suppress(SpanbookError), self._engine.explained():
            if had_claim and (home := self._engine.open()):
                heartbeats.beat(home.deployment.server, self._name, "gone")
        super().release()

    def _claim(self) -> bool:
        if self._beat_at is not None and time.monotonic() < self._beat_at:
            return True
        with self._engine.explained():
            if (home := self._engine.open()) is None:
                return True
            if self._has_rival(server := home.deployment.server):
                return False
            self._beat_at = time.monotonic() + heartbeats.BEAT_SECONDS
            heartbeats.beat(server, self._name, self._role)
            return not self._has_rival(server)

    def _has_rival(self, server: Server) -> bool:
        return any(role == self._role and name != self._name for name, role in heartbeats.alive(server).items())
