"""The incidents that the overview opens with, and marks on its charts."""

import math
from datetime import datetime

from msgspec import Struct

from spanbook.features.incidents.results import Incident
from spanbook.features.shared.filters import SIDE_FILTERS, RunFilter, parse_filter
from spanbook.features.shared.page import PageRequest
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

# A scan of more would hold the page up, so it is left to the page's first refresh.
_MOST_RUNS_AT_ONCE = 100_000
# A filter on how runs went, such as their verdict, would hide the very change that a scan looks for.
SCANNED_BY = (*SIDE_FILTERS, "since", "until", "where")


class CurrentIncidents(Struct):
    summary: str
    lasting: list[Incident]
    ended: list[Incident]

    def bands(self) -> list[tuple[float, float]]:
        """Give the start and end of each, in seconds."""
        return [(each.start.timestamp(), _seconds(each.end)) for each in (*self.lasting, *self.ended)]


def current_incidents(snapshot: Snapshot, request: PageRequest, settings: Settings) -> CurrentIncidents | None:
    """Scan the runs of the page, or return None if that is put off."""
    from spanbook.features.incidents.finding import find_incidents

    if not request.get("seen") and snapshot.most_rows("runs") > _MOST_RUNS_AT_ONCE:
        return None
    found = find_incidents(snapshot, _scanned(snapshot, request, settings), settings)
    lasting = [each for each in found.incidents if each.end is None]
    return CurrentIncidents(found.summary, lasting, found.incidents[len(lasting) :])


def _scanned(snapshot: Snapshot, request: PageRequest, settings: Settings) -> RunFilter:
    given = {name: text for name, text in request.given if name in SCANNED_BY}
    attributes = [text for name, text in request.given if name == "where"]
    return parse_filter(given, snapshot, settings, request.zone, attributes)


def _seconds(end: datetime | None) -> float:
    return math.inf if end is None else end.timestamp()
