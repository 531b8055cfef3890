"""A transcript, a page at a time: a session's own page, and the first view of a run's."""

from itertools import groupby
from typing import Any

from spanbook.features.conversations import operations
from spanbook.features.conversations.markdown import as_html
from spanbook.features.conversations.transcript import Transcript, read_transcript, runs_of, window
from spanbook.features.conversations.wording import folded
from spanbook.features.shared.page import Page, PageRequest, PageRoute, Redirect
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

_PAGE_MESSAGES = 200
# Each text is cut at the first of these that keeps a page within its characters.
_CUTS, _PAGE_CHARACTERS = (20_000, 8000, 3000, 1000), 400_000


def transcript_values(snapshot: Snapshot, whole: Transcript, request: PageRequest) -> dict[str, Any]:
    """Choose the page that holds the `message` or `span` that the address names, and lay it out."""
    chosen, uncut = (request.place(name) for name in ("message", "whole"))
    if chosen is None and (span := request.get("span")):
        chosen = next((each.index for each in reversed(whole.messages) if each.span == span), None)
    last_page = max(whole.total - 1, 0) // _PAGE_MESSAGES * _PAGE_MESSAGES
    first = min((chosen or 0) // _PAGE_MESSAGES * _PAGE_MESSAGES, last_page)
    shown = window(snapshot, whole, first, _PAGE_MESSAGES)
    sizes = [len(str(part)) for each in shown.messages for part in (each.text, each.reasoning, each.arguments) if part]
    cut = next((cut for cut in _CUTS if sum(min(size, cut) for size in sizes) <= _PAGE_CHARACTERS), _CUTS[-1])
    runs, end = {run.run: run for run in whole.runs}, first + len(shown.messages)
    later = (each.index for each in whole.messages[end:] if each.failed or each.errors or each.findings)
    return {
        "transcript": shown,
        "parts": [(runs[run], folded(list(part))) for run, part in groupby(shown.messages, lambda each: each.run)],
        "has_several_agents": len({each.agent for each in shown.messages if not each.depth and each.model}) > 1,
        "chosen": chosen,
        "uncut": uncut,
        "cut": cut,
        "page_range": (first, end),
        "page_links": {
            "First": 0 if first else None,
            "Earlier": first - _PAGE_MESSAGES if first else None,
            "Later": end if first < last_page else None,
            "Last": whole.total - 1 if first < last_page else None,
        },
        "next_trouble": next(later, None),
        "first_with": {found.code: each.index for each in whole.messages for found in each.findings if found.fact},
        "markdown": as_html,
    }


def session_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page | Redirect:
    asked = request.parse(operations.Transcript)
    rows = runs_of(snapshot, asked.run, asked.session)
    if asked.session is None:
        return Redirect(request.to_run(rows[0].run))
    whole = read_transcript(snapshot, rows, settings, asked.session)
    return Page("session.html", transcript_values(snapshot, whole, request))


PAGES = [PageRoute("/transcript", session_page, operations.Transcript, ("message", "whole"))]
