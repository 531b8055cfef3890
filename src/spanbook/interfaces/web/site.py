"""Which page is at which address, and the parameters that it takes."""

from collections.abc import Callable

from spanbook.features.export.html import diagnosis_file, run_file
from spanbook.features.overview.pages import overview_page
from spanbook.features.releases.pages import NARROWING, diagnosed, releases_page
from spanbook.features.runs.pages import beside, runs_page, sessions_page
from spanbook.features.shared.page import FILTERS, Answer, Download, Visit
from spanbook.features.trace.pages import diff_page, run_page, span_panel
from spanbook.features.usage.pages import usage_page
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot


def _run_file(snapshot: Snapshot, visit: Visit, settings: Settings) -> Download:
    return run_file(snapshot, visit.required("run"), settings, visit.zone)


def _diagnosis_file(snapshot: Snapshot, visit: Visit, settings: Settings) -> Download:
    return diagnosis_file(
        diagnosed(snapshot, visit, settings, visit.required("base"), visit.required("new")), visit.zone
    )


_SIDES = (*NARROWING, "base", "new")
PAGES: dict[str, tuple[Callable[[Snapshot, Visit, Settings], Answer], tuple[str, ...]]] = {
    "/": (overview_page, (*FILTERS, "more")),
    "/runs": (runs_page, (*FILTERS, "sort", "page")),
    "/runs/{run:path}": (run_page, (*FILTERS, "sort", "span", "zoom", "seen")),
    "/beside": (beside, (*FILTERS, "sort", "before", "after")),
    "/span": (span_panel, ("run", "span")),
    "/diff": (diff_page, ("before", "after", "all")),
    "/sessions": (sessions_page, (*FILTERS, "sort", "page")),
    "/usage": (usage_page, (*FILTERS, "by")),
    "/compare": (releases_page, _SIDES),
    "/diagnose": (releases_page, _SIDES),
    "/export/run": (_run_file, ("run",)),
    "/export/diagnosis": (_diagnosis_file, _SIDES),
}
