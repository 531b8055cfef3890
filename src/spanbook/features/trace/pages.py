"""The pages of one run, and the parts that it fetches: a span, and rows of its waterfall."""

from typing import Any

import msgspec

from spanbook.analysis.verdicts import counting_scores
from spanbook.errors import NotFound, SpanbookError
from spanbook.features.conversations.pages import transcript_values
from spanbook.features.conversations.previews import Preview
from spanbook.features.conversations.transcript import read_transcript
from spanbook.features.digest import operations
from spanbook.features.digest.digest import digest
from spanbook.features.scores.review_form import earlier_notes
from spanbook.features.shared.detail import has_spans
from spanbook.features.shared.excerpts import open_log_text
from spanbook.features.shared.lookup import Found, find_run, scores_of
from spanbook.features.shared.page import LISTING, Page, PageRequest, PageRoute
from spanbook.features.shared.recent import Recent
from spanbook.features.shared.stored_run import analysed
from spanbook.features.trace.context_chart import contents_chart
from spanbook.features.trace.drawing import Drawing, run_values
from spanbook.features.trace.messages import cards
from spanbook.features.trace.operations import Span, Waterfall
from spanbook.features.trace.outline import View
from spanbook.features.trace.show import Inspection
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import without_gc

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
    recent = Recent.of(snapshot, [row], is_new_page=True)
    log = recent.get("log", lambda: open_log_text(row, settings))
    transcript = None
    if _asks_for_transcript(request):
        whole = recent.get("transcript", lambda: read_transcript(snapshot, [row], settings, log=log))
        transcript = whole if whole.total else None
    said = Preview(transcript.runs[0].request, transcript.runs[0].answer) if transcript else None
    summary = digest(snapshot, row.run, settings=settings, said=said, log=log)
    drawing = _drawing(recent, found, settings) if has_spans(row) and not transcript else None
    values = run_values(summary, drawing, lambda span: request.to_listed_run(row.run, span=span), request.get("zoom"))
    values |= {"state": state, "listing": LISTING, "has_spans": has_spans(row)}
    values["scores"] = counting_scores(row, scores := scores_of(snapshot, row.run))
    values["earlier_notes"] = earlier_notes(scores, values["scores"])
    if transcript:
        values |= transcript_values(snapshot, transcript, request)
        if row.llm_calls > 1 and row.spans <= _MOST_SPANS_CHARTED:
            values["contents"] = contents_chart(recent.get("run", lambda: analysed(found)), values["span_url"])
    elif drawing:
        values |= _waterfall_values(snapshot, request, drawing, next(iter(values["names"]), None))
    return Page("run.html", values)


def _asks_for_transcript(request: PageRequest) -> bool:
    view = request.get("view", "spans" if request.get("span") or request.get("zoom") else "transcript")
    if view not in ("transcript", "spans"):
        raise SpanbookError(f"unknown view {view!r}; use transcript or spans")
    return view == "transcript"


def _waterfall_values(
    snapshot: Snapshot, request: PageRequest, drawing: Drawing, pointed_at: str | None
) -> dict[str, Any]:
    """Choose the first rows, and the span for the panel: the one asked for, or else one that a finding points at."""
    values: dict[str, Any] = {"view": None, "no_span": None}
    outline, chosen = drawing.outline, drawing.layout.ids[0]
    # A page that watches a running run has its panel already.
    if not request.get("seen"):
        try:
            view = drawing.inspection.span(request.get("span") or pointed_at or chosen, snapshot)
        except NotFound as error:
            values["no_span"] = str(error)
        else:
            values |= {"view": view, "cards": cards(view.content)}
            chosen = view.node.span
    around = None if request.get("span") else 0
    return values | {"outline": outline, "window": outline.window(outline.revealing(View(), chosen), chosen, around)}


def span_panel(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    asked = request.parse(Span)
    found = find_run(snapshot, asked.run)
    view = _drawing(Recent.of(snapshot, [found.row]), found, settings).inspection.span(asked.span, snapshot)
    return Page("span.html", {"view": view, "cards": cards(view.content)})


def waterfall_rows(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    """Give the rows `around` a place, or else around the `chosen` row.

    With `jump`, that row or the next `failure` is first brought out from whatever hides it.
    """
    view = View(_toggled(request), request.get("find"), bool(request.get("failed")), bool(request.get("critical")))
    found = find_run(snapshot, request.parse(Waterfall).run)
    drawing = _drawing(Recent.of(snapshot, [found.row]), found, settings)
    outline, chosen = drawing.outline, request.get("chosen")
    if request.get("jump") == "chosen":
        view = outline.revealing(view, chosen)
    elif request.get("jump") == "failure" and (failure := outline.next_failure(chosen)):
        view, chosen = outline.revealing(view, failure), failure
    window = outline.window(view, chosen, request.place("around"))
    return Page("rows.html", {"outline": outline, "window": window, "timeline": drawing.timeline(request.get("zoom"))})


def _toggled(request: PageRequest) -> tuple[str, ...]:
    try:
        return msgspec.json.decode(request.get("toggled", "[]"), type=tuple[str, ...])
    except msgspec.DecodeError as error:
        raise SpanbookError(f"`toggled` must be a JSON list of ids: {error}") from None


def _drawing(recent: Recent, found: Found, settings: Settings) -> Drawing:
    return recent.get("drawing", lambda: Drawing(Inspection(found, settings)))


PAGES = [
    PageRoute(
        "/runs/{run:path}", run_page, operations.Digest, (*LISTING, "view", "message", "whole", "span", "zoom", "seen")
    ),
    PageRoute("/span", span_panel, Span),
    PageRoute(
        "/rows",
        waterfall_rows,
        Waterfall,
        ("zoom", "toggled", "find", "failed", "critical", "chosen", "jump", "around"),
    ),
]
