"""Give a run a verdict, score or feedback, or withdraw one."""

import re

from msgspec import Struct, structs

from spanbook.analysis.rows import RunRow
from spanbook.analysis.verdicts import counting_scores
from spanbook.content.files import open_redactor
from spanbook.errors import NotFound, SpanbookError
from spanbook.features.shared.lookup import find_run, scores_of
from spanbook.model.records import LATEST_TIME_NS, VERDICT_SCORE, Score, make_score
from spanbook.privacy.content_scrubber import CONTENT_BYTES
from spanbook.storage.reading_as import asker_name
from spanbook.storage.store import Store

_WHOLE_ID = re.compile("[0-9a-f]{32}")


class Scored(Struct):
    """The score that was given or withdrawn."""

    run: str
    name: str
    value: float | None
    label: str | None
    author: str | None
    withdrawn: bool
    # Whether its run has not arrived yet.
    waiting: bool
    # The run's verdict now.
    verdict: str | None
    # Whether `label` is only a part of the text that was given.
    cut: bool = False
    # Null without a comment. Only a store with `record` keeps one.
    comment_kept: bool | None = None


def add_score(
    store: Store, reference: str, name: str, value: bool | float | str, author: str, comment: str | None = None
) -> Scored:
    """Append a score, which counts in place of earlier ones of its name. Text is a label, even if it is digits."""
    if not name.strip():
        raise SpanbookError("a score needs a name, such as `verdict`")
    run_id, _, stored = find_scored(store, reference)
    try:
        score = make_score(run_id, name, value, store.now_ns())
    except (ValueError, OverflowError) as error:
        raise SpanbookError(str(error)) from None
    score.comment = comment = (comment or "").strip() or None
    score, is_cut = redacted(store, score, author)
    # It must count even if an earlier one came from a clock that is ahead.
    after = [each.time_ns + 1 for each in stored if each.name == score.name and each.time_ns + 1 < LATEST_TIME_NS]
    score.time_ns = max([score.time_ns, *after])
    return structs.replace(
        _append(store, score, score), cut=is_cut, comment_kept=bool(store.settings.record) if comment else None
    )


def withdraw_score(store: Store, reference: str, name: str, author: str) -> Scored:
    """Withdraw the score of this name that counts, so that the one before it counts again."""
    run_id, row, stored = find_scored(store, reference)
    withdrawal, _ = redacted(store, Score(run_id, name, store.now_ns()), author)
    if (score := counting_scores(row, stored).get(withdrawal.name)) is None:
        if name == VERDICT_SCORE and row and row.verdict:
            raise SpanbookError("this run's verdict is its own, and cannot be withdrawn; give another to overrule it")
        raise NotFound(f"the run {run_id} has no score {name!r} to withdraw")
    withdrawal.withdraws = score.time_ns
    return _append(store, withdrawal, score)


def parse_score(text: str) -> bool | float | str:
    """Read a value from the command line, where every value is text."""
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)


def whole_id(reference: str) -> str | None:
    return run_id if _WHOLE_ID.fullmatch(run_id := reference.strip().lower().replace("-", "")) else None


def find_scored(store: Store, reference: str) -> tuple[str, RunRow | None, list[Score]]:
    """Return a run's id, summary and scores. A whole id may name a run that has not arrived."""
    with store.read() as snapshot:
        try:
            row = find_run(snapshot, reference).row
        except NotFound:
            if (run_id := whole_id(reference)) is None:
                raise
            return run_id, None, scores_of(snapshot, run_id)
        return row.run, row, scores_of(snapshot, row.run)


def redacted(store: Store, score: Score, author: str) -> tuple[Score, bool]:
    """Return a score as it would be stored, and whether its label lost more than its secrets."""
    store.settle_key()
    redactor, score.author = open_redactor(store.settings), author
    whole = score.label and redactor.text(score.label.strip(), CONTENT_BYTES)
    redactor.record(score)
    # This name is the server's own knowledge, so nobody can give another, and it is not scrubbed.
    score.author = asker_name() or score.author
    return score, score.label != whole


def _append(store: Store, record: Score, score: Score) -> Scored:
    refused = store.refused
    store.add([record])
    if store.refused > refused:
        raise NotFound(f"the run {score.run} was forgotten, so it takes no scores")
    row = find_scored(store, score.run)[1]
    verdict = row.verdict if row else None
    return Scored(score.run, score.name, score.value, score.label, score.author, record is not score, not row, verdict)
