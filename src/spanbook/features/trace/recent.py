"""Caches the analysis of the last run opened for a minute, so that moving among its spans does not repeat it."""

import threading

from spanbook.features.shared.lookup import Found
from spanbook.features.trace.show import Inspection
from spanbook.settings import Settings

_KEPT_SECONDS = 60


class Recent:
    def __init__(self) -> None:
        self._inspection: Inspection | None = None
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def fresh(self, found: Found, settings: Settings) -> Inspection:
        return self._keep(Inspection(found, settings))

    def as_shown(self, found: Found, settings: Settings) -> Inspection:
        """The analysis that the page was made from, or a fresh one if the run's summary has changed since."""
        kept = self._inspection
        return self._keep(kept) if kept is not None and kept.row == found.row else self.fresh(found, settings)

    def _keep(self, inspection: Inspection) -> Inspection:
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            self._inspection, self._timer = inspection, threading.Timer(_KEPT_SECONDS, self._drop)
            self._timer.daemon = True
            self._timer.start()
        return inspection

    def _drop(self) -> None:
        self._inspection = None
