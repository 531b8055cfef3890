"""Scores as figures: each run's latest score of a name, and the summary of those in a group of runs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.features.shared.labels import Condition
from spanbook.model.records import NOTE_SCORE, UNREADABLE_SCORE, VERDICT_SCORE
from spanbook.model.wording import did_you_mean, listed
from spanbook.storage.reading_as import may_see_content

if TYPE_CHECKING:
    from spanbook.storage.snapshot import Snapshot

# `score:stars` names a score wherever a field or a metric is asked for.
SCORE_PREFIX = "score:"
# With more labels than this, a score is free text.
MOST_LABELS = 10
_MOST_SUGGESTED = 200
_IS_FIGURE = f"name NOT IN ('{VERDICT_SCORE}', '{UNREADABLE_SCORE}')"
# What `summarise_scores` reads, of latest scores that are grouped by SCORE_KEYS.
SCORE_KEYS = ("score", "label")
SCORE_FIGURES = "count(*) AS n, count(value) AS numbers, avg(value) AS mean"
EVALUATOR_VERSION = "json_extract_string(evaluation, '$.\"version\"')"


class ScoreSummary(Struct):
    """A summary of each run's latest score of one name."""

    n: int = 0
    # Over those that are numbers, of which there are `numbers`.
    mean: float | None = None
    # The commonest.
    labels: dict[str, int] = {}
    numbers: int = 0
    # The share of the runs that have this score. The others are unknown.
    coverage: float | None = None


def visible_scores() -> str:
    """Give the condition that hides notes from a viewer, since a note often quotes the run."""
    return "true" if may_see_content() else f"name != '{NOTE_SCORE}' AND NOT starts_with(name, '{NOTE_SCORE} ')"


def latest_scores(condition: str = _IS_FIGURE) -> str:
    """Return a query of the score of each run and name that counts, whoever gave it."""
    return f"""SELECT run, name AS score, value, label, author, evaluation, time_ns AS scored_ns FROM scores
        WHERE {condition} AND {visible_scores()}
        QUALIFY row_number() OVER (PARTITION BY run, name ORDER BY time_ns DESC, value, label) = 1"""


def evaluator_errors(snapshot: "Snapshot", runs: Condition) -> dict[str, int]:
    """Count, for each name, the runs that lack the score because its evaluator failed on them."""
    condition, parameters = runs
    failed = f"""SELECT DISTINCT run, name FROM annotations
        WHERE {_IS_FIGURE} AND json_extract_string(evaluation, '$."error"') IS NOT NULL
        AND run IN (SELECT run FROM runs WHERE {condition})"""
    sql = f"""SELECT name, count(*) FROM ({failed}) AS failed
        LEFT JOIN (SELECT DISTINCT run, name, 1 AS stands FROM scores) AS standing USING (run, name)
        WHERE stands IS NULL GROUP BY name"""
    return dict(snapshot.rows(sql, parameters))


def is_note(name: str) -> bool:
    return name.partition(" ")[0] == NOTE_SCORE


def score_named(field: str) -> str | None:
    """Return the name in `score:NAME`, or None for any other field."""
    return field[len(SCORE_PREFIX) :].strip() if field.lower().startswith(SCORE_PREFIX) else None


def score_names(snapshot: "Snapshot") -> list[str]:
    """List the commonest names of scores."""
    sql = f"SELECT name FROM scores WHERE {_IS_FIGURE} GROUP BY name ORDER BY count(*) DESC, name"
    return [name for (name,) in snapshot.rows(f"{sql} LIMIT {_MOST_SUGGESTED}")]


def score_join(snapshot: "Snapshot", name: str, alias: str) -> str:
    """Return the join that gives runs the columns ALIAS_value and ALIAS_label. It is an error if no run has either."""
    from spanbook.storage.schema import literal

    if name == VERDICT_SCORE:
        raise SpanbookError(f"write `{VERDICT_SCORE}` for the verdict, without `{SCORE_PREFIX}`")
    condition = f"name = {literal(name)}"
    if not snapshot.rows(f"SELECT 1 FROM scores WHERE {condition} LIMIT 1"):
        names = score_names(snapshot)
        advice = f"the scores are {listed(names, 8)}" if names else "there are no scores"
        raise SpanbookError(f"no run has the score {name!r}; {did_you_mean(name, names, advice)}")
    columns = f"run, value AS {alias}_value, label AS {alias}_label"
    return f"LEFT JOIN (SELECT {columns} FROM ({latest_scores(condition)}) AS latest) AS {alias} USING (run)"


def commonest_scores(groups: Iterable[Mapping[str, ScoreSummary]]) -> list[str]:
    """List the names in these summaries, commonest first, without notes."""
    counts = Counter[str]()
    for summaries in groups:
        counts.update({name: each.n for name, each in summaries.items() if not is_note(name)})
    return [name for name, _ in counts.most_common()]


def score_text(value: float | None, label: str | None) -> str | None:
    """Write a score as a filter takes it."""
    return label if label is not None or value is None else repr(value + 0.0).removesuffix(".0")


def summarise_scores(rows: Iterable[Mapping[str, Any]], runs: int) -> dict[str, ScoreSummary]:
    """Summarise the rows of SCORE_FIGURES for one group, which has this many runs."""
    summaries: dict[str, ScoreSummary] = {}
    for row in sorted(rows, key=lambda each: (each["score"], -each["n"], each["label"] or "")):
        summary = summaries.setdefault(row["score"], ScoreSummary())
        summary.n += row["n"]
        summary.coverage = min(1.0, summary.n / runs)
        if row["numbers"]:
            summary.numbers += row["numbers"]
            before = summary.mean or 0.0
            summary.mean = before + (row["mean"] - before) * (row["numbers"] / summary.numbers)
        if row["label"] is not None and len(summary.labels) < MOST_LABELS:
            summary.labels[row["label"]] = row["n"]
    return summaries
