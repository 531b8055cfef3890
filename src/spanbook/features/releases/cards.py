"""Whether two benchmark scores were measured under the same contract."""

import re
from typing import Any, Literal

import msgspec

from spanbook.errors import SpanbookError
from spanbook.model.values import as_number

# If one of these differs, the scores measure different things.
IDENTITY = ("benchmark_id", "benchmark_version", "task_subset", "metric")
CONDITIONS = (
    "task_period", "subject", "harness", "model", "tools", "environment", "step_budget", "token_budget", "timeout_ms",
    "retry_policy", "attempts_per_task", "exclusions", "contamination_risk",
)  # fmt: skip
_FIELDS = (*IDENTITY, *CONDITIONS, "source", "score")
_NUMBERS = ("step_budget", "token_budget", "timeout_ms", "attempts_per_task")
_MAX_CHARACTERS = 2**22

Card = dict[str, Any]
Verdict = Literal["comparable", "partially_comparable", "not_comparable"]


class CardComparison(msgspec.Struct):
    verdict: Verdict
    # The fields that stand in the way, which leaves out those under test.
    differences: list[str]
    under_test: list[str]
    # Both cards' values, for each field that differs.
    values: dict[str, tuple[Any, Any]]
    scores: tuple[float, float]
    sources: tuple[Any, Any]


def compare_cards(first: Card, second: Card, under_test: list[str]) -> CardComparison:
    for field in under_test:
        if field not in CONDITIONS:
            raise SpanbookError(f"{field!r} cannot be the field under test; use one of {', '.join(CONDITIONS)}")
    values = {
        field: (first[field], second[field])
        for field in (*IDENTITY, *CONDITIONS)
        if _meaning(field, first[field]) != _meaning(field, second[field])
    }
    differences = [field for field in values if field not in under_test]
    verdict: Verdict = "partially_comparable" if differences else "comparable"
    if values.keys() & set(IDENTITY):
        verdict = "not_comparable"
    scores, sources = ((first[field], second[field]) for field in ("score", "source"))
    return CardComparison(verdict, differences, under_test, values, scores, sources)


def read_card(path: str) -> Card:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
        if len(text) > _MAX_CHARACTERS:
            raise SpanbookError(f"{path} is too large to be a benchmark card")
        card = msgspec.json.decode(text, type=Card)
    except OSError as error:
        raise SpanbookError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SpanbookError(f"{path} is not UTF-8 text, as JSON must be; save it as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        cause = re.sub(r"byte (\d+)", lambda at: f"line {_line_at(text, int(at[1]))}", str(error))
        raise SpanbookError(f"{path} is not a benchmark card, which is one JSON object: {cause}") from None
    if missing := [field for field in _FIELDS if _meaning(field, card.get(field)) in (None, "")]:
        raise SpanbookError(f'{path} lacks {", ".join(missing)}; a card states every field, if only as "unknown"')
    if (score := as_number(card["score"])) is None:
        raise SpanbookError(f"{path} has the score {card['score']!r}, which is not a number")
    return card | {"score": score}


def _line_at(text: str, byte: int) -> int:
    return text.encode().count(b"\n", 0, byte) + 1


def _meaning(field: str, value: Any) -> Any:
    """Normalise a value: drop the order of a list, spaces around a text and quotes around a number."""
    if isinstance(value, list):
        return {msgspec.json.encode(_meaning(field, each), order="sorted") for each in value}
    if field in _NUMBERS and (number := as_number(value)) is not None:
        return number
    return str(value).strip() if isinstance(value, str | int | float) else value
