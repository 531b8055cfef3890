"""What a page shows in its place until the store has a run."""

from spanbook.features.runs.listings import list_runs
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.lookup import has_traces
from spanbook.features.shared.page import Page
from spanbook.storage.snapshot import Snapshot


def empty_store(snapshot: Snapshot) -> Page | None:
    if list_runs(snapshot, RunFilter(), 1).total:
        return None
    return Page("empty.html", {"has_traces": has_traces(snapshot), "store": snapshot.place})
