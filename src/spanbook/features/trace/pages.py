"""One run, one of its spans, and the diff of two runs."""

from collections.abc import Callable
from typing import Any

from spanbook.analysis.verdicts import counting_scores
from spanbook.errors import NotFound
from spanbook.features.diff.diffing import compare_sides, side
from spanbook.features.digest.digest import Digest, digest
from spanbook.features.runs.listings import run_entry
from spanbook.features.runs.related_runs import alike_runs
from spanbook.features.scores.scoring import NOTE_SCORE
from spanbook.features.shared.detail import has_spans
from spanbook.features.shared.lookup import find_run, scores_of
from spanbook.features.shared.page import LISTING, Page, Visit
from spanbook.features.trace.context_chart import context_chart
from spanbook.features.trace.messages import cards
from spanbook.features.trace.recent import Recent
from spanbook.features.trace.show import Inspection
from spanbook.features.trace.timeline import timeline
from spanbook.features.trace.waterfall import waterfall
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import without_gc

_recent = Recent()


@without_gc()
def run_page(snapshot: Snapshot, visit: Visit, settings: Settings) -> Page | None:
    """A page that watches a running run says what it has `seen`, which spares the work and a read of content."""
    found = find_run(snapshot, visit.subject)
    row = found.row
    state = f"{row.stop_reason}-{row.spans}-{row.duration_ns}-{row.verdict}-{len(row.codes)}"
    if visit.get("seen") == state:
        return None
    summary = digest(snapshot, row.run, settings=settings)
    inspection = _recent.fresh(found, settings) if has_spans(row) else None
    values = run_values(summary, inspection, lambda span: visit.to_listed_run(row.run, span=span), visit.get("zoom"))
    values |= {"state": state, "listing": LISTING, "view": None, "no_span": None}
    values["scores"] = counting_scores(row, scores_of(snapshot, row.run))
    if inspection is not None and not visit.get("seen"):
        pointed = (span for finding in summary.findings for span in finding.spans if span in inspection.run.tree.index)
        try:
            number = inspection.number_of(visit.get("span") or next(pointed, inspection.run.tree.spans[0].span_id))
            view = inspection.span(number, snapshot)
            values |= {"view": view, "cards": cards(view.content)}
        except NotFound as error:
            values["no_span"] = str(error)
    return Page("run.html", values)


def run_values(
    summary: Digest, inspection: Inspection | None, span_url: Callable[[str], str], zoom: str = ""
) -> dict[str, Any]:
    """What the page and the file of a run share."""
    values: dict[str, Any] = {"digest": summary, "span_url": span_url, "note_score": NOTE_SCORE}
    if inspection is None:
        return values | {"timeline": None, "context": None, "names": {}}
    drawn = waterfall(inspection)
    context, stride = context_chart(drawn, span_url)
    names = {span.span_id: span.name for span in inspection.run.tree.spans}
    return values | {"timeline": timeline(drawn, zoom), "context": context, "stride": stride, "names": names}


def span_panel(snapshot: Snapshot, visit: Visit, settings: Settings) -> Page:
    inspection = _recent.as_shown(find_run(snapshot, visit.required("run")), settings)
    view = inspection.span(inspection.number_of(visit.required("span")), snapshot)
    return Page("span.html", {"view": view, "cards": cards(view.content)})


def diff_page(snapshot: Snapshot, visit: Visit, settings: Settings) -> Page:
    """With only the later run, it offers runs to set against it."""
    after = run_entry(find_run(snapshot, visit.get("after", "last")).row)
    if not visit.get("before"):
        return Page("diff_choice.html", {"after": after, "alike": alike_runs(snapshot, after.run)})
    before = run_entry(find_run(snapshot, visit.get("before").strip()).row)
    result = compare_sides(side(snapshot, before.run), side(snapshot, after.run))
    longest = max((ms for row in result.spans for ms in (row.before_ms, row.after_ms) if ms), default=0)
    return Page("diff.html", {"before": before, "after": after, "result": result, "longest": longest})
