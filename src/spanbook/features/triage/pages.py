"""The page of suspect runs and failure modes, and the one on which runs are judged in turn."""

from typing import Any
from urllib.parse import quote, unquote

from spanbook.analysis.verdicts import counting_scores
from spanbook.errors import NotFound
from spanbook.features.scores.review_form import query_of, save_form
from spanbook.features.shared.lookup import find_run, scores_of
from spanbook.features.shared.page import FILTERS, Form, Page, PageRequest, PageRoute, Redirect
from spanbook.features.triage.operations import Triage
from spanbook.features.triage.review import Progress, next_review, skip_code
from spanbook.model.records import VERDICT_SCORE, Score
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import Store

# A review's state is in its address: `skip` has the codes of the skipped runs, and `done` the runs that can be undone.
_MOST_SKIPPED, _MOST_UNDONE = 400, 10


def triage_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    asked = request.parse(Triage)
    return Page("triage.html", {"result": asked.answer(snapshot, settings), "asked": asked, "filters": FILTERS})


def review_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    unjudged = request.parse(Triage, unjudged="true").run_filter(snapshot, settings)
    skipped = request.get("skip").split()
    done = [unquote(run) for run in request.get("done").split()]
    review = next_review(snapshot, unjudged, settings, Progress(skipped, done, request.get("run")), request.get("mode"))
    values: dict[str, Any] = {"review": review, "filters": FILTERS, "last": None}
    if review.run:
        values["after_verdict"] = _address(request, skipped, [*done, review.run.run])
        values["after_skip"] = _address(request, [*skipped, skip_code(review.run.run)], [*done, review.run.run])
    if done:
        code = skip_code(last := done[-1])
        values["last_verdict"] = None if code in skipped else _given_verdict(snapshot, last)
        values["last"] = last if code in skipped or values["last_verdict"] else None
        values["after_undo"] = _address(request, [each for each in skipped if each != code], done[:-1], last)
    return Page("review.html", values)


def judge(store: Store, form: dict[str, str]) -> Redirect:
    save_form(store, form)
    return Redirect(f"/review{query_of(form)}")


def _address(request: PageRequest, skipped: list[str], done: list[str], first: str | None = None) -> str:
    codes, runs = " ".join(skipped[-_MOST_SKIPPED:]), " ".join(map(quote, done[-_MOST_UNDONE:]))
    return request.here(skip=codes or None, done=runs or None, run=first)


def _given_verdict(snapshot: Snapshot, run: str) -> Score | None:
    """Find the verdict that counts for a run, unless it is an evaluator's or the run's own."""
    try:
        row = find_run(snapshot, run).row
    except NotFound:
        return None
    verdict = counting_scores(row, scores_of(snapshot, row.run)).get(VERDICT_SCORE)
    return verdict if verdict and verdict.evaluation is None else None


PAGES = [PageRoute("/triage", triage_page, Triage), PageRoute("/review", review_page, Triage, ("run", "skip", "done"))]
FORMS = [Form("review", judge, "reviewer")]
