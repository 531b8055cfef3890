"""The page that lists the system prompts."""

from spanbook.features.prompts.operations import Prompts
from spanbook.features.shared.page import Page, PageRequest, PageRoute
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot


def prompts_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    return Page("prompts.html", {"result": request.parse(Prompts).answer(snapshot, settings)})


PAGES = [PageRoute("/prompts", prompts_page, Prompts)]
