"""A score from a key with the role `feedback`. Such a key is in a web page, where anybody can read it."""

import re

from msgspec import structs

from spanbook.analysis.verdicts import counting_scores
from spanbook.errors import Forbidden, SpanbookError
from spanbook.features.scores.operations import Score
from spanbook.features.scores.scoring import Scored, add_score, find_scored, whole_id
from spanbook.model.records import NOTE_SCORE, UNREADABLE_SCORE, VERDICT_SCORE
from spanbook.storage.control.keys import read_keys
from spanbook.storage.store import Store

# Viewers see names and labels, so those must not carry a user's sentences.
_WORD = re.compile(r"[\w.-]{1,40}")


def give_feedback(store: Store, given: Score) -> Scored:
    """Add a score that overrules only other feedback, and tell nothing of its run."""
    if whole_id(given.run) is None:
        raise Forbidden("feedback names a run by its whole id, of 32 hex digits")
    if given.withdraw or given.name.strip().lower() in (VERDICT_SCORE, NOTE_SCORE, UNREADABLE_SCORE):
        raise Forbidden("a verdict, a note or a withdrawal needs the role `reviewer`")
    if given.value is None:
        raise SpanbookError("a score needs a value")
    if not all(_WORD.fullmatch(each) for each in (given.name, given.value) if isinstance(each, str)):
        raise SpanbookError("in feedback, a name or a label is one word of up to 40 characters; put text in `comment`")
    _, row, stored = find_scored(store, given.run)
    counting = counting_scores(row, stored).get(given.name)
    if counting and (counting.evaluation or counting.author not in _feedback_keys(store)):
        raise Forbidden("feedback cannot replace an evaluator's score or anyone else's; give it another name")
    result = add_score(store, given.run, given.name, given.value, "feedback", given.comment)
    return structs.replace(result, verdict=None)


def _feedback_keys(store: Store) -> set[str]:
    """Name the workspace's feedback keys, also those that have been rotated out."""
    keys = read_keys(store.settings)
    return {key.name for key in keys if key.workspace == store.settings.workspace and key.role == "feedback"}
