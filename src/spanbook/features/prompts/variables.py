"""Find what a program fills into its prompts, such as a date or a user's name, and blank it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

BLANK = "…"
# A place with this many different fillings is a variable. Fewer may be somebody's edits.
FILLINGS_OF_A_VARIABLE = 6

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = rf"\d{{4}}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{{4}}|(?:{_MONTH} {_DAY}|{_DAY} {_MONTH}),? \d{{4}}"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M|Z|[+-]\d\d:?\d\d)?"
# A time alone may be an opening hour, so it is blanked only after a date.
_ALWAYS_VARIABLE = re.compile(
    rf"\b(?:(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},? )?(?:{_DATE})(?:(?:T|,? | at ){_TIME})?"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_TOKEN = re.compile(r"\s*(?:\w+|\S)")
_CONTEXT = 3

Context = tuple[str, ...]


def blank_variables(texts: Collection[str]) -> dict[str, str]:
    """Map each of one agent's prompts to its template."""
    undated = {text: _ALWAYS_VARIABLE.sub(BLANK, text) for text in texts}
    tokens = {text: [*[""] * _CONTEXT, *_TOKEN.findall(text), *[""] * _CONTEXT] for text in set(undated.values())}
    starts = _before_variety(tokens.values())
    ends = _before_variety([each[::-1] for each in tokens.values()])
    templates = {text: "".join(_blanked(each, starts, ends)) for text, each in tokens.items()}
    return {text: templates[undated[text]] for text in texts}


def _before_variety(texts: Collection[list[str]]) -> dict[Context, int]:
    """Find the stretches after which the texts go many ways, with the number of texts that have each."""
    following: dict[Context, list[str]] = defaultdict(list)
    for tokens in texts:
        # A stretch that recurs in one text goes several ways without any variable.
        once: dict[Context, str | None] = {}
        for position in range(_CONTEXT, len(tokens)):
            context = tuple(tokens[position - _CONTEXT : position])
            once[context] = None if context in once else tokens[position]
        for context, token in once.items():
            if token is not None:
                following[context].append(token)
    return {context: len(after) for context, after in following.items() if len(set(after)) >= FILLINGS_OF_A_VARIABLE}


def _blanked(tokens: list[str], starts: dict[Context, int], ends: dict[Context, int]) -> Iterator[str]:
    position, last = _CONTEXT, len(tokens) - _CONTEXT
    while position < last:
        end = None
        if support := starts.get(tuple(tokens[position - _CONTEXT : position])):
            # A common phrase inside a long filling looks like an end too, but fewer texts have it.
            places = range(position + 1, last + 1)
            end = next((n for n in places if 2 * ends.get(tuple(tokens[n : n + _CONTEXT][::-1]), 0) >= support), None)
        token = tokens[position]
        yield token if end is None else token.removesuffix(token.lstrip()) + BLANK
        position = position + 1 if end is None else end
