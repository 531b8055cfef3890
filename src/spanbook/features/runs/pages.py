"""Runs and sessions, a page at a time."""

from msgspec import Struct

from spanbook.analysis.findings.catalog import BY_CODE
from spanbook.errors import SpanbookError
from spanbook.features.runs.listings import list_runs, list_sessions
from spanbook.features.runs.operations import Runs, Sessions
from spanbook.features.runs.related_runs import neighbour
from spanbook.features.shared.empty_store import empty_store
from spanbook.features.shared.filters import FILTER_CHOICES, SPENT_FILTERS
from spanbook.features.shared.page import LISTING, Page, PageRequest, PageRoute, Redirect
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

_CHOICES = FILTER_CHOICES | {"finding": tuple(sorted(BY_CODE))}


class Paging(Struct):
    # Counted from 1.
    first: int
    last: int
    total: int
    previous: str | None
    next: str | None


def runs_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    asked = request.parse(Runs)
    result = list_runs(snapshot, request.run_filter(settings), asked.limit, asked.sort, _offset(request, asked))
    return _listing(snapshot, request, asked, result, result.total)


def sessions_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    asked = request.parse(Sessions)
    result = list_sessions(snapshot, request.run_filter(settings), asked.limit, asked.sort, _offset(request, asked))
    return _listing(snapshot, request, asked, result, result.total)


def beside(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Redirect:
    """Redirect to the run before or after one in its list or, from an end, back to the list."""
    before = request.get("before")
    run = before or request.required("after")
    found = neighbour(snapshot, run, request.run_filter(settings), request.parse(Runs).sort, backwards=bool(before))
    return Redirect(request.to("/runs", LISTING) if found is None else request.to_listed_run(found))


def _listing(snapshot: Snapshot, request: PageRequest, asked: Runs | Sessions, result: object, total: int) -> Page:
    if not total and (empty := empty_store(snapshot)):
        return empty
    offset = _offset(request, asked)
    number, pages = (offset - asked.offset) // asked.limit + 1, -(-max(total - asked.offset, 0) // asked.limit)
    paging = Paging(
        offset + 1,
        min(offset + asked.limit, total),
        total,
        request.here(page=min(number - 1, pages or 1)) if number > 1 else None,
        request.here(page=number + 1) if number < pages else None,
    )
    return Page(f"{asked.command}.html", {"result": result, "paging": paging, "choices": _CHOICES})


def _offset(request: PageRequest, asked: Runs | Sessions) -> int:
    page = request.get("page", "1")
    if not (page.isdecimal() and len(page) < 8 and int(page)):
        raise SpanbookError(f"{page!r} is not a page number")
    return asked.offset + (int(page) - 1) * asked.limit


PAGES = [
    PageRoute("/runs", runs_page, Runs, (*SPENT_FILTERS, "page")),
    PageRoute("/sessions", sessions_page, Sessions, (*SPENT_FILTERS, "page")),
    PageRoute("/beside", beside, Runs, (*SPENT_FILTERS, "before", "after")),
]
