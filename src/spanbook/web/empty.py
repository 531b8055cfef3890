"""What a page shows in its place until the store has a run."""

from spanbook.queries.filters import RunFilter
from spanbook.queries.listings import list_runs
from spanbook.queries.lookup import has_traces
from spanbook.store.snapshot import Snapshot
from spanbook.web.visit import Page


def empty_store(snapshot: Snapshot) -> Page | None:
    if list_runs(snapshot, RunFilter(), 1).total:
        return None
    return Page("empty.html", {"has_traces": has_traces(snapshot), "store": snapshot.place})
