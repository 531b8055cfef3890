"""Two releases compared, and diagnosed."""

from datetime import timedelta
from typing import Any

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.features.releases import wording
from spanbook.features.releases.history import latest_releases
from spanbook.features.releases.operations import Compare, Diagnose
from spanbook.features.releases.results import Change, Comparison, Diagnosis
from spanbook.features.shared.filters import SIDE_FILTERS
from spanbook.features.shared.labels import NO_VALUE
from spanbook.features.shared.page import Page, PageRequest, PageRoute
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

NARROWING = (*SIDE_FILTERS, "since", "until", "where")
# A change of this much reaches the edge of its drawing, unless all are smaller.
_WIDEST_CHANGE = 3


class Interval(Struct):
    """Where to draw an interval, in percent of a drawing whose middle is no change."""

    low: float
    at: float
    high: float


def releases_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    """Compare or diagnose. By default, it is the latest release that had one before it, against that one."""
    where = request.run_filter(snapshot, settings)
    known = latest_releases(snapshot, structs.replace(where, release=None))
    earlier = {each.name: each.previous for each in known if each.previous}
    new = request.get("new", next(iter(earlier), "")).strip()
    base = request.get("base", earlier.get(new, "")).strip()
    values: dict[str, Any] = {"known": known, "base": base, "new": new, "side_filters": NARROWING}
    values |= {"comparison": None, "problem": None}
    try:
        if base and new and request.path == "/diagnose":
            diagnosis = request.parse(Diagnose, base=base, new=new).answer(snapshot, settings)
            values |= report_values(diagnosis.comparison, diagnosis, request)
        elif base and new:
            values |= report_values(
                request.parse(Compare, base=base, new=new).answer(snapshot, settings), None, request
            )
    except SpanbookError as error:
        values["problem"] = str(error)
    return Page("releases.html", values, 400 if values["problem"] else 200)


def report_values(comparison: Comparison, diagnosis: Diagnosis | None, request: PageRequest) -> dict[str, Any]:
    """Gather the values that the page and the file of a diagnosis share."""
    changes = [change for _, change in wording.listed_changes(comparison, every=diagnosis is None)]
    ends = [abs(end) for change in changes for end in (*(change.interval or ()), change.change or 0)]
    reach = min(max(ends, default=0) or 1, _WIDEST_CHANGE)

    def runs_of(label: str, place: str | None = None) -> str | None:
        extent = comparison.base if label == comparison.base.label else comparison.new
        # A window's own words would not do: an age moves on, and a filter's `until` includes its day.
        last = extent.last_run_started
        period = {"since": extent.first_run_started, "until": last and last + timedelta(microseconds=1)}
        side: dict[str, object] = dict(period) if ".." in label else {"release": label}
        chosen = _slice_filter(place, comparison)
        if chosen is None:
            return None
        deployment = {"service": extent.service or NO_VALUE, "environment": comparison.environment or NO_VALUE}
        return request.to_runs(**side | chosen | deployment | {"ablation": "no"})

    def runs_of_mode(mode: str) -> str:
        return f"/triage?{(runs_of(comparison.new.label) or '').partition('?')[2]}&mode={mode}"

    intervals = [_interval(change, reach) for change in changes]
    links = {"runs_of": runs_of, "runs_of_mode": runs_of_mode}
    return {"comparison": comparison, "diagnosis": diagnosis, "intervals": intervals, **links}


def _slice_filter(label: str | None, comparison: Comparison) -> dict[str, str] | None:
    """Return the filter for a slice, or None for the pooled slices, which no filter selects."""
    from spanbook.features.releases.many_values import OTHER_VALUES
    from spanbook.features.releases.sample import NO_SLICE, OTHER_NAMES, OTHER_SLICES

    if label is None:
        return {}
    field, equals, value = label.partition("=")
    if not (equals and all((each.slice or "").startswith(f"{field}=") for each in comparison.slices)):
        field, value = "slice", label
    if value in (OTHER_SLICES, OTHER_NAMES, OTHER_VALUES):
        return None
    value = NO_VALUE if value in ("", NO_SLICE) else value
    return {field: value} if field in ("slice", "name") else {"where": f"{field}={value}"}


def _interval(change: Change, reach: float) -> Interval | None:
    if change.change is None:
        return None
    low, high = change.interval or (change.change, change.change)
    return Interval(*(round(50 + max(-1, min(1, each / reach)) * 46, 1) for each in (low, change.change, high)))


PAGES = [PageRoute("/compare", releases_page, Compare), PageRoute("/diagnose", releases_page, Diagnose)]
