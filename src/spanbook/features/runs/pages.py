"""Runs and sessions, a page at a time."""

from msgspec import Struct

from spanbook.analysis.findings.catalog import BY_CODE
from spanbook.errors import SpanbookError
from spanbook.features.runs.listings import list_runs, list_sessions
from spanbook.features.runs.related_runs import neighbour
from spanbook.features.shared.empty_store import empty_store
from spanbook.features.shared.filters import FILTER_CHOICES
from spanbook.features.shared.page import LISTING, Page, Redirect, Visit
from spanbook.features.shared.sorting import NEWEST
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

_ROWS = 50
_CHOICES = FILTER_CHOICES | {"finding": tuple(sorted(BY_CODE))}


class Paging(Struct):
    # Counted from 1.
    first: int
    last: int
    total: int
    previous: str | None
    next: str | None


def runs_page(snapshot: Snapshot, visit: Visit, settings: Settings) -> Page:
    result = list_runs(snapshot, visit.run_filter(settings), _ROWS, visit.get("sort", NEWEST), _offset(visit))
    return _listing(snapshot, visit, "runs.html", result, result.total)


def sessions_page(snapshot: Snapshot, visit: Visit, settings: Settings) -> Page:
    result = list_sessions(snapshot, visit.run_filter(settings), _ROWS, visit.get("sort", NEWEST), _offset(visit))
    return _listing(snapshot, visit, "sessions.html", result, result.total)


def beside(snapshot: Snapshot, visit: Visit, settings: Settings) -> Redirect:
    """To the run before or after one in its list or, from an end, back to the list."""
    before = visit.get("before")
    run = before or visit.required("after")
    found = neighbour(snapshot, run, visit.run_filter(settings), visit.get("sort", NEWEST), backwards=bool(before))
    return Redirect(visit.to("/runs", LISTING) if found is None else visit.to_listed_run(found))


def _listing(snapshot: Snapshot, visit: Visit, template: str, result: object, total: int) -> Page:
    if not total and (empty := empty_store(snapshot)):
        return empty
    offset = _offset(visit)
    number, pages = offset // _ROWS + 1, -(-total // _ROWS)
    paging = Paging(
        offset + 1,
        min(offset + _ROWS, total),
        total,
        visit.here(page=min(number - 1, pages or 1)) if number > 1 else None,
        visit.here(page=number + 1) if number < pages else None,
    )
    return Page(template, {"result": result, "paging": paging, "choices": _CHOICES})


def _offset(visit: Visit) -> int:
    page = visit.get("page", "1")
    if not (page.isdecimal() and len(page) < 8 and int(page)):
        raise SpanbookError(f"{page!r} is not a page number")
    return (int(page) - 1) * _ROWS
