"""The page that lists waste."""

from spanbook.features.shared.page import Page, PageRequest, PageRoute
from spanbook.features.waste.operations import Waste
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot


def waste_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    return Page("waste.html", {"report": request.parse(Waste).answer(snapshot, settings)})


PAGES = [PageRoute("/waste", waste_page, Waste)]
