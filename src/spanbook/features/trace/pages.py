"""The pages of one run and of one of its spans."""

from collections.abc import Callable
from typing import Any

from spanbook.analysis.verdicts import counting_scores
from spanbook.errors import NotFound, SpanbookError
from spanbook.features.conversations.pages import transcript_values
from spanbook.features.conversations.previews import Preview
from spanbook.features.conversations.transcript import read_transcript
from spanbook.features.digest import operations
from spanbook.features.digest.digest import Digest, digest
from spanbook.features.scores.review_form import earlier_notes
from spanbook.features.shared.detail import has_spans
from spanbook.features.shared.excerpts import open_log_text
from spanbook.features.shared.lookup import find_run, scores_of
from spanbook.features.shared.page import LISTING, Page, PageRequest, PageRoute
from spanbook.features.trace.context_chart import contents_chart, context_chart
from spanbook.features.trace.messages import cards
from spanbook.features.trace.operations import Span
from spanbook.features.trace.recent import Recent
from spanbook.features.trace.show import Inspection
from spanbook.features.trace.timeline import timeline
from spanbook.features.trace.waterfall import waterfall
from spanbook.model.records import NOTE_SCORE
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import without_gc

_recent = Recent()
# Beside a transcript, the spans are read only for a chart, which is not worth a wait.
_MOST_SPANS_CHARTED = 20_000


@without_gc()
def run_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page | None:
    """Show a run: its transcript if it has text, or else its spans.

    A page that watches a running one says what it has `seen`, which spares work if nothing is new.
    """
    found = find_run(snapshot, request.subject)
    row = found.row
    state = f"{row.stop_reason}-{row.spans}-{row.duration_ns}-{row.verdict}-{len(row.codes)}"
    if request.get("seen") == state:
        return None
    view_name = request.get("view", "spans" if request.get("span") or request.get("zoom") else "transcript")
    if view_name not in ("transcript", "spans"):
        raise SpanbookError(f"unknown view {view_name!r}; use transcript or spans")
    log = open_log_text(row, settings)
    said = read_transcript(snapshot, [row], settings, log=log) if view_name == "transcript" else None
    said = said if said and said.total else None
    ends = Preview(said.runs[0].request, said.runs[0].answer) if said else None
    summary = digest(snapshot, row.run, settings=settings, said=ends, log=log)
    inspection = _recent.fresh(found, settings) if has_spans(row) and not said else None
    values = run_values(
        summary, inspection, lambda span: request.to_listed_run(row.run, span=span), request.get("zoom")
    )
    if said and has_spans(row) and row.llm_calls > 1 and row.spans <= _MOST_SPANS_CHARTED:
        values["contents"] = contents_chart(_recent.fresh(found, settings).run, values["span_url"])
    values |= {"state": state, "listing": LISTING, "view": None, "no_span": None}
    values |= transcript_values(snapshot, said, request) if said else {}
    values["has_spans"] = has_spans(row)
    values["scores"] = counting_scores(row, scores := scores_of(snapshot, row.run))
    values["earlier_notes"] = earlier_notes(scores, values["scores"])
    if inspection is not None and not request.get("seen"):
        pointed = (span for finding in summary.findings for span in finding.spans if span in inspection.run.tree.index)
        try:
            view = inspection.span(request.get("span") or next(pointed, inspection.run.tree.spans[0].span_id), snapshot)
            values |= {"view": view, "cards": cards(view.content)}
        except NotFound as error:
            values["no_span"] = str(error)
    return Page("run.html", values)


def run_values(
    summary: Digest, inspection: Inspection | None, span_url: Callable[[str], str], zoom: str = ""
) -> dict[str, Any]:
    """What the page and the file of a run share."""
    values: dict[str, Any] = {"digest": summary, "span_url": span_url, "note_score": NOTE_SCORE, "transcript": None}
    if inspection is None:
        return values | {"timeline": None, "context": None, "contents": None, "names": {}}
    drawn = waterfall(inspection)
    context, stride = context_chart(drawn, span_url)
    values["contents"] = contents_chart(inspection.run, span_url)
    names = {span.span_id: span.name for span in inspection.run.tree.spans}
    return values | {"timeline": timeline(drawn, zoom), "context": context, "stride": stride, "names": names}


def span_panel(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    asked = request.parse(Span)
    view = _recent.as_shown(find_run(snapshot, asked.run), settings).span(asked.span, snapshot)
    return Page("span.html", {"view": view, "cards": cards(view.content)})


PAGES = [
    PageRoute(
        "/runs/{run:path}", run_page, operations.Digest, (*LISTING, "view", "message", "whole", "span", "zoom", "seen")
    ),
    PageRoute("/span", span_panel, Span),
]
