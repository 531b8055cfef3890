"""What a search asks for, and where in a text that is."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.model.words import locate, words_of

_TERM = re.compile(r'["“”„]([^"“”„]+)["“”„]|([^\s"“”„]+)')
_MOST_TERMS = 32
# A shorter word must match whole, since nearly every text has a word that begins with it.
_SHORTEST_PREFIX_BYTES = 3
# How much of a text is shown before a match, and in all.
_BEFORE, _EXCERPT = 40, 160


class Term(Struct, frozen=True):
    """A word, or a phrase in quotes. A label or an error may have it anywhere, and a message from a word's start."""

    typed: str
    # As `words_of` folds it, but with no space at the end if the last word may go on. Empty if it has no word.
    words: str

    def place_in(self, text: str) -> tuple[int, int] | None:
        if found := locate(self.words, text):
            return found
        return match.span() if (match := re.search(re.escape(self.typed), text, re.IGNORECASE)) else None


class Hit(Struct, frozen=True):
    # The role of the message, or the name of the label.
    source: str
    excerpt: str


def parse_terms(text: str) -> list[Term]:
    terms = []
    for phrase, word in dict.fromkeys(_TERM.findall(text) or [("", text)]):
        folded = words_of(phrase or word)
        is_whole = phrase or len(folded[:-1].rpartition(" ")[2].encode()) < _SHORTEST_PREFIX_BYTES
        terms.append(Term(phrase or word, "" if folded.isspace() else folded if is_whole else folded[:-1]))
    if len(terms) > _MOST_TERMS:
        raise SpanbookError(f"a search takes at most {_MOST_TERMS} words; put a longer text in double quotes")
    return terms


def best_text(texts: Iterable[tuple[str, str]], terms: Sequence[Term]) -> Hit | None:
    """Find the text with the most of the terms, a system prompt last."""
    best, best_rank = None, (0, True)
    for source, text in texts:
        words = words_of(text)
        here = [term for term in terms if term.words and term.words in words]
        if (rank := (len(here), source != "system")) > best_rank:
            best, best_rank = (source, text, here[0]), rank
    return best and hit(*best)


def hit(source: str, text: str, term: Term) -> Hit:
    """Cut a line from a text, around the first place that has the term."""
    start, end = term.place_in(text) or (0, 0)
    first = max(0, start - _BEFORE)
    last = max(end, first + _EXCERPT)
    before = "…" if first > 0 else ""
    after = "…" if last < len(text) else ""
    return Hit(source, before + " ".join(text[first:last].split()) + after)


def marked(excerpt: str, search: str) -> list[tuple[str, bool]]:
    """Split an excerpt into pieces, each with whether it is a term of the search."""
    pieces, done = [], 0
    for start, end in sorted(filter(None, (term.place_in(excerpt) for term in parse_terms(search)))):
        if start >= done:
            pieces += [(excerpt[done:start], False), (excerpt[start:end], True)]
            done = end
    return [*pieces, (excerpt[done:], False)]
