"""The result of a live replay: its new run, set beside the one that was replayed."""

from contextlib import suppress

from msgspec import structs

from spanbook.errors import NotFound
from spanbook.features.diff.diffing import Diff, compare_sides, side
from spanbook.features.shared.figures import Cost, Tokens, spend_of_runs
from spanbook.features.shared.lookup import find_run
from spanbook.replay.playback.parent import Replay
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot


class LiveReplay(Replay):
    # Of the runs that the program opened, the one that is most like the source.
    new_run: str | None = None
    # Of the live calls of all of them. Null if none is in this store.
    tokens: Tokens | None = None
    cost: Cost | None = None
    # Null unless both runs are in this store.
    diff: Diff | None = None


def compare_with_source(snapshot: Snapshot, settings: Settings, replayed: Replay) -> LiveReplay:
    result, rows = LiveReplay(**structs.asdict(replayed)), []
    for run in replayed.live.new_runs if replayed.live else ():
        with suppress(NotFound):  # the program may record elsewhere
            rows.append(find_run(snapshot, run).row)
    if not rows:
        return result
    result.tokens, result.cost = spend_of_runs([structs.asdict(row) for row in rows])
    result.new_run = rows[0].run
    with suppress(NotFound):  # a portable recording's run may be in another store
        if replayed.run is not None:
            source = side(snapshot, replayed.run, settings)
            diffs = {row.run: compare_sides(source, side(snapshot, row.run, settings)) for row in rows}
            result.new_run, result.diff = min(diffs.items(), key=lambda each: _size(each[1]))
    return result


def _size(diff: Diff) -> int:
    return len(diff.removed) + len(diff.added) + len(diff.changed)
