"""What a page shows in its place until the store has a run."""

import os
import shlex

import platformdirs

from spanbook.features.runs.listings import list_runs
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.lookup import has_traces
from spanbook.features.shared.page import Page
from spanbook.settings import DEFAULT_WORKSPACE, Settings, server_home
from spanbook.storage.snapshot import Snapshot


def empty_store(snapshot: Snapshot, settings: Settings) -> Page | None:
    if list_runs(snapshot, RunFilter(), 1).total:
        return None
    return Page("empty.html", {"has_traces": has_traces(snapshot), "store": snapshot.place, "flags": _flags(settings)})


def _flags(settings: Settings) -> str:
    """The flags that send a command to this store, from a shell that has none of the server's settings."""
    home, usual = server_home(settings), platformdirs.user_data_dir("spanbook", appauthor=False)
    quoted = f'"{home}"' if os.name == "nt" else shlex.quote(home)
    flags = "" if home == usual else f" --home {quoted}"
    return flags if settings.workspace == DEFAULT_WORKSPACE else f"{flags} --workspace {settings.workspace}"
