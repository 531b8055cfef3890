"""The filter `--score 'stars<3'`, on the latest score of a name."""

import math
import re
from contextlib import suppress

from spanbook.errors import SpanbookError
from spanbook.features.shared.labels import NO_VALUE, Condition
from spanbook.features.shared.scores import latest_scores

_TEST = re.compile(r"([^<>=!]+)(?:(<=|>=|!=|==?|<|>)([^<>=].*))?", re.DOTALL)


def score_test(text: str, parameter: str) -> Condition:
    """Return a condition on runs. A name alone keeps those that have such a score, and NAME=- the others."""
    if not (match := _TEST.fullmatch(text.strip())):
        raise SpanbookError(f"cannot read the score filter {text!r}; write it like 'stars<3' or 'tone=polite'")
    name, sign, given = map(str.strip, match.groups(""))
    scored = f"SELECT run FROM ({latest_scores(f'name = ${parameter}')}) AS latest"
    if not sign or (sign, given) == ("!=", NO_VALUE):
        return f"run IN ({scored})", {parameter: name}
    if sign in ("=", "==") and given == NO_VALUE:
        return f"NOT (run IN ({scored}))", {parameter: name}
    number, parameters = _number(given), {parameter: name}
    if sign in ("=", "==", "!="):
        parameters[f"{parameter}_label"] = given
        test = f"coalesce(lower(label) = lower(${parameter}_label), false)"
        test = test if number is None else f"({test} OR coalesce(value = {number!r}, false))"
        test = f"NOT {test}" if sign == "!=" else test
    elif number is None:
        raise SpanbookError(f"the score filter {text!r} needs a number after {sign}")
    else:
        test = f"coalesce(value {sign} {number!r}, false)"
    return f"run IN ({scored} WHERE {test})", parameters


def _number(text: str) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float({"true": "1", "false": "0"}.get(text.lower(), text))):
            return number
    return None
