"""A daemon carries on the spans that were open when it forked, once the parent that began them has gone.

Any other forked child leaves them alone: they are its parent's to end.
"""

import os

from spanbook.journal.writer import JournalWriter
from spanbook.sdk import context

# A daemon's parent leaves at once, so a child looks for that only before its first records. Each look takes time.
_LOOKS = 64

_session = 0


def note_session() -> None:
    """Remember the process's session when recording starts. A child that leaves it is a daemon."""
    global _session
    _session = os.getsid(0) if hasattr(os, "getsid") else 0


class DaemonAdoption:
    """Moves a forked child's open spans to its own journal, once it proves to be a daemon."""

    def __init__(self, journal: JournalWriter) -> None:
        self._journal = journal
        self._looks = _LOOKS
        self._spans = [span for span in reversed(context.lineage()) if span._open_record() is not None]
        for span in self._spans:
            # The parent's journal is closed here. Adopting the span is what writes its record.
            span._journal.before_append = self._adopt
        if self._spans:
            journal.before_append = self._before_own_record
            self._adopt()

    def _before_own_record(self) -> None:
        self._looks -= 1
        if not self._looks:
            self._journal.before_append = None
        self._adopt()

    def _adopt(self) -> None:
        if not self._spans or os.getsid(0) == _session or any(span._journal.lives() for span in self._spans):
            return
        spans, self._spans, self._journal.before_append = self._spans, [], None
        for span in spans:
            span._journal = self._journal
            if (record := span.record) is not None:
                # A later revision than the one that the parent left open, or ended on its way out.
                record.revision += 1
                self._journal.append(record)
