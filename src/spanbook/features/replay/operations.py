"""The operation that walks a run's record."""

from typing import TYPE_CHECKING

from spanbook.features.shared.operation import Query
from spanbook.features.shared.parameters import Reference
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.replay import walking
    from spanbook.storage.snapshot import Snapshot


class Replay(Query["walking.Walk"], frozen=True):
    """A walk through a run's recorded decisions and results. It runs no code."""

    command, rows = "replay", "steps"
    needs = "viewer"
    run: Reference = "last"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "walking.Walk":
        from spanbook.features.replay.walking import walk

        return walk(snapshot, settings, self.run)
