"""Notice a clock that leaps ahead, so that retention does not take all the data for old."""

import os
from contextlib import suppress

from msgspec import Struct

from spanbook.journal.format import journal_folder
from spanbook.model.records import MINUTE

DAY = 1440 * MINUTE
# Longer than the pause of a monthly job.
_LONGEST_PAUSE_NS = 35 * DAY
# A clock that has kept its new time for this long was right, and the store was only idle.
_PROBATION_NS = 7 * DAY


class ClockHistory(Struct, omit_defaults=True):
    """What the clock showed at the store's commits."""

    seen_ns: int = 0
    # How far it has leapt that is not yet believed, and what it showed after the last leap.
    doubted_ns: int = 0
    leapt_to_ns: int = 0

    def observe(self, now_ns: int, home: str) -> None:
        if now_ns - self.seen_ns > _LONGEST_PAUSE_NS:
            # Programs may have written all along, with no command to commit their records.
            for written_ns in _write_times(home):
                if self.seen_ns < written_ns < now_ns:
                    self._advance(written_ns)
        self._advance(now_ns)

    def _advance(self, now_ns: int) -> None:
        step = now_ns - self.seen_ns if self.seen_ns else 0
        if step > _LONGEST_PAUSE_NS:
            self.doubted_ns, self.leapt_to_ns = self.doubted_ns + step, now_ns
        elif step < 0:
            self.doubted_ns += step
        if self.doubted_ns <= _LONGEST_PAUSE_NS or now_ns - self.leapt_to_ns > _PROBATION_NS:
            self.doubted_ns = self.leapt_to_ns = 0
        self.seen_ns = now_ns


def _write_times(home: str) -> list[int]:
    """When the manifest and each journal were last written, earliest first."""
    paths, times = [os.path.join(home, "manifest.json")], []
    with suppress(FileNotFoundError):
        paths += [each.path for each in os.scandir(journal_folder(home))]
    for path in paths:
        with suppress(FileNotFoundError):
            times.append(os.stat(path).st_mtime_ns)
    return sorted(times)
