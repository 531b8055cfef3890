"""The first page: the headlines over time, each leading to its runs."""

import time
from typing import Any

from spanbook.features.overview import operations
from spanbook.features.overview.current_incidents import SCANNED_BY, current_incidents
from spanbook.features.overview.headlines import CHARTED_SCORES, HeadlineBuilder
from spanbook.features.overview.overview import overview
from spanbook.features.shared.empty_store import empty_store
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import SPENT_FILTERS
from spanbook.features.shared.page import Page, PageRequest, PageRoute
from spanbook.features.shared.scores import commonest_scores
from spanbook.model.records import SECOND
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

_FIRST_SLICES = 8
_GAPS = {
    "incomplete": "Incomplete",
    "unmetered": "Usage missing",
    "dropped": "Sender dropped data",
    "deleted": "Spans not kept",
}
# An open page is drawn again after this long, or after so many times as long as drawing it took.
_REDRAW_SECONDS, _REST_PER_DRAW = 10, 20


def overview_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page | None:
    """Show the overview. An open page gives, as `seen`, the second until which it is to be left as it is."""
    began = time.time_ns() / SECOND
    if request.get("seen").isdecimal() and began < float(request.get("seen")):
        return None
    result = overview(snapshot, request.run_filter(snapshot, settings), request.zone)
    if not result.total.runs and (empty := empty_store(snapshot, settings)):
        return empty
    incidents = current_incidents(snapshot, request, settings)
    rest = max(_REDRAW_SECONDS, (time.time_ns() / SECOND - began) * _REST_PER_DRAW) if incidents else 0
    values: dict[str, Any] = {"result": result, "incidents": incidents, "scanned_by": SCANNED_BY}
    values |= {"drawn": moment(time.time_ns()), "watch": request.here(seen=int(began + rest))}
    if not result.total.runs:
        return Page("overview.html", values)

    def runs_of(**changes: object) -> str:
        left_out = {"ablation": result.ablation_runs, "experiment": result.experiment_runs}
        return request.to_runs(**{name: "no" for name, runs in left_out.items() if runs} | changes)

    # Those that have nothing to show go last.
    bands = incidents.bands() if incidents else []
    headlines = sorted(HeadlineBuilder(result, request.zone, runs_of, bands).all(), key=lambda each: each.chart is None)
    values |= {"headlines": headlines, "runs_of": runs_of, "gaps": _GAPS}
    values["score_names"] = commonest_scores([result.total.scores])[:CHARTED_SCORES]
    return Page("overview.html", values | {"slices": result.slices[: None if request.get("more") else _FIRST_SLICES]})


PAGES = [PageRoute("/", overview_page, operations.Overview, (*SPENT_FILTERS, "more", "seen"))]
