"""The sentences and tables of scores and cases."""

from collections.abc import Iterator

from msgspec import Struct

from spanbook.features.releases.score_results import Attempts, ComparedCase, Flipped, ScoreChange
from spanbook.features.releases.units import SHARE
from spanbook.features.shared import formatting
from spanbook.model.wording import counted, joined_with_and, listed

CASE_KINDS = {"broken": "Broken", "fixed": "Fixed", "flaky": "Flaky", "rescored": "Scored differently"}
_SOURCES = {"declared": "", "labels": ", by its labels", "name": ", by its name"}


class CaseFigure(Struct):
    title: str
    base: str
    new: str


def score_value(change: ScoreChange, value: float | None) -> str:
    return "-" if value is None else SHARE.words(value) if change.is_rate else formatting.score(value)


def score_difference(change: ScoreChange, difference: float) -> str:
    if change.is_rate:
        return SHARE.change_words(difference)
    return ("+" if difference >= 0 else "") + formatting.score(difference)


def score_in_words(change: ScoreChange) -> str:
    verb = "rose" if (change.change or 0) > 0 else "fell"
    place = f" in {change.slice}" if change.slice else ""
    ends = f"from {score_value(change, change.base)} to {score_value(change, change.new)}"
    doubt = " under another version of its evaluator" if change.base_versions != change.new_versions else ""
    return f"the score {change.title} {verb} {ends}{place}{doubt}"


def scores_in_words(changes: list[ScoreChange]) -> str:
    """Word the first few. A slice is left out if its score is there for all the runs."""
    overall = {each.title for each in changes if each.slice is None}
    return listed([score_in_words(each) for each in changes if each.slice is None or each.title not in overall])


def direction(change: ScoreChange) -> str:
    return f"{change.better}{_SOURCES[change.better_from]}" if change.better_from else formatting.UNKNOWN


def cases_in_words(flipped: Flipped) -> str:
    """Say what broke and what was fixed, or nothing if no case did either."""

    def some(kind: str, cases: list[ComparedCase], one: str, several: str) -> Iterator[str]:
        if count := flipped.counts.get(kind):
            names = ", ".join(case.scenario for case in cases[:3]) + (", …" if count > 3 else "")
            yield f"{count:,} {one if count == 1 else several}" + (f" ({names})" if cases else "")

    parts = [
        *some("broken", flipped.broken, "broke", "broke"),
        *some("fixed", flipped.fixed, "was fixed", "were fixed"),
        *some("flaky", [], "is flaky", "are flaky"),
    ]
    if not parts:
        return ""
    return f"Of {counted(flipped.cases, 'case')}, {joined_with_and(parts)}."


def case_facts(flipped: Flipped) -> list[str]:
    """Give the count of each kind of case, the test and pass^k."""
    if not flipped.cases:
        return []
    facts = [", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in flipped.counts.items())]
    if flipped.p_value is not None:
        chance = "under 0.1%" if flipped.p_value < 0.001 else SHARE.words(flipped.p_value)
        facts.append(f"If nothing had changed, the chance that this many would break is {chance} (exact paired test).")
    rates = (f"pass^{each.k} {SHARE.words(each.base)} → {SHARE.words(each.new)}" for each in flipped.pass_k)
    return [*facts, ", ".join(rates)]


def case_groups(flipped: Flipped, most: int) -> list[tuple[str, list[ComparedCase], int]]:
    """Give each kind that has cases: its title, its first cases, and how many more there are."""
    groups = []
    for kind, title in CASE_KINDS.items():
        if cases := getattr(flipped, kind):
            groups.append((title, cases[:most], flipped.counts.get(kind, len(cases)) - len(cases[:most])))
    return groups


def case_title(case: ComparedCase) -> str:
    return f"{case.scenario} ({case.slice})" if case.slice else case.scenario


def case_figures(case: ComparedCase) -> list[CaseFigure]:
    """List what either side knows of a case."""

    def texts(side: Attempts) -> dict[str, str | None]:
        return {
            "passed": f"{side.passed:,}/{side.judged:,}" if side.judged else None,
            **{
                f"score: {name}": value if isinstance(value, str) else formatting.score(value)
                for name, value in side.scores.items()
            },
            "cost": None if side.cost_usd is None else formatting.dollars(side.cost_usd),
            "time": None if side.duration_ms is None else formatting.duration(side.duration_ms),
        }

    base, new = texts(case.base), texts(case.new)
    titles = [title for title in base | new if base.get(title) or new.get(title)]
    return [CaseFigure(title, base.get(title) or "-", new.get(title) or "-") for title in titles]
