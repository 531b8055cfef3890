"""Whether more of a score is better, as far as the user, its labels or its name say."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.features.shared.scores import SCORE_PREFIX
from spanbook.settings import Settings

Better = Literal["higher", "lower", "neither"]
# What the user said, by NAME or NAME=LABEL in lower case.
Declared = Mapping[str, Better]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GOOD = _words("""accuracy accurate adherence bleu clarity coherence coherent completeness concise conciseness correct
    correctness csat excellent f1 factual factuality faithful faithfulness fluency good great grounded groundedness
    harmless harmlessness helpful helpfulness match nps ok pass passed polite politeness positive precision quality
    recall relevance relevancy relevant resolved reward rouge safe safety satisfaction satisfied similarity success
    successful up useful usefulness valid validity""")
_BAD = _words("""bad bias biased complaint complaints cost distance down error errors fail failed failure failures
    frustrated frustration hallucinated hallucination hallucinations harm harmful harmfulness impolite incorrect invalid
    irrelevant jailbreak latency leak leakage loss maliciousness mistakes negative offensive penalty perplexity pii poor
    profanity risk rude rudeness toxic toxicity unhelpful unsafe violation violations wrong""")
# These say only that something is judged, so that the other word decides in `toxicity_rating`.
_JUDGEMENTS = _words("feedback grade rating star stars thumbs")
_NEGATIONS = _words("anti free no non not without")
_WORD = re.compile(r"[A-Z]?[a-z][a-z0-9]*|[A-Z][A-Z0-9]*(?![a-z])")
_OPPOSITE: dict[Better | None, Better] = {"higher": "lower", "lower": "higher", "neither": "neither"}


class Direction(Struct, frozen=True):
    # Null if nothing says.
    better: Better | None = None
    source: Literal["declared", "labels", "name"] | None = None


def declare(higher: Iterable[str], lower: Iterable[str], neither: Iterable[str]) -> Declared:
    given: dict[Better, Iterable[str]] = {"higher": higher, "lower": lower, "neither": neither}
    declared: dict[str, Better] = {}
    for better, names in given.items():
        for name in names:
            if declared.setdefault(name.strip().lower().removeprefix(SCORE_PREFIX), better) != better:
                raise SpanbookError(f"the score {name!r} is given two directions; keep one")
    return declared


def with_settings(declared: Declared, settings: Settings) -> Declared:
    """Add the directions of the other scores that the settings name."""
    return {**declare(settings.higher_is_better, settings.lower_is_better, settings.neutral_scores), **declared}


def of_number(name: str, labels: Collection[str | None], declared: Declared) -> Direction:
    """Find the direction of a number. `labels` are those that came with its values."""
    if better := declared.get(name.lower()):
        return Direction(better, "declared")
    # A check that passes is good, even if it is named for the fault that it looks for.
    if labels and set(labels) <= {"pass", "fail"}:
        return Direction("higher", "labels")
    better = _by_words(name)
    return Direction(better, better and "name")


def of_label(name: str, label: str, declared: Declared) -> Direction:
    """Find the direction of the share of runs that have a label."""
    if better := declared.get(f"{name}={label}".lower()):
        return Direction(better, "declared")
    of_name = of_number(name, (), declared)
    if of_name.better == "neither" or label in ("yes", "true", "high"):
        return of_name
    if label in ("no", "false", "low"):
        return Direction(_OPPOSITE.get(of_name.better), of_name.source)
    better = _by_words(label)
    return Direction(better, better and "labels")


def _by_words(name: str) -> Better | None:
    words = {word.lower() for word in _WORD.findall(name)}
    is_good, is_bad = bool(words & _GOOD), bool(words & _BAD)
    if is_good == is_bad:
        return "higher" if words & _JUDGEMENTS and not is_bad else None
    better: Better = "higher" if is_good else "lower"
    return _OPPOSITE[better] if words & _NEGATIONS else better
