"""The page that lists incidents."""

from spanbook.features.incidents import wording
from spanbook.features.incidents.operations import Incidents
from spanbook.features.incidents.results import Incident
from spanbook.features.shared.page import Page, PageRequest, PageRoute
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot


def incidents_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    result = request.parse(Incidents).answer(snapshot, settings)
    links = {each.id: _link_to_runs(request, each) for each in result.incidents}
    return Page("incidents.html", {"result": result, "links": links})


def _link_to_runs(request: PageRequest, incident: Incident) -> str:
    return request.to_runs(**dict(wording.filters(incident)), since=incident.start, until=incident.end)


PAGES = [PageRoute("/incidents", incidents_page, Incidents)]
