"""Sort runs, sessions and groups by any field or metric."""

from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, to_builtins

from spanbook.analysis.fields import LABELS, METRICS
from spanbook.errors import SpanbookError
from spanbook.features.shared.labels import labelled
from spanbook.features.shared.periods import PERIODS
from spanbook.features.shared.scores import SCORE_PREFIX, score_join, score_named
from spanbook.model.wording import did_you_mean

if TYPE_CHECKING:
    from spanbook.storage.snapshot import Snapshot

Group = TypeVar("Group")

NEWEST = "newest"
NAMED_SORTS = {
    NEWEST: "start",
    "oldest": "start:asc",
    "slowest": "duration",
    "costliest": "cost",
    "guarded": "guard_triggers",
}
SORT_NAMES = (*NAMED_SORTS, *METRICS, *LABELS)
_DIRECTIONS = "add :asc or :desc for the direction"
SORT_HELP = f"{', '.join(NAMED_SORTS)}, or any field, metric, attribute or score:NAME, such as tokens; {_DIRECTIONS}"
GROUP_SORT_HELP = f"a field that is grouped by, a metric such as cost, or a key such as tokens.output; {_DIRECTIONS}"
_NUMBER = r"^(-?[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?)$"


class Order(Struct, frozen=True):
    """The SQL of a sort. What is unknown comes last in both directions."""

    keys: tuple[str, ...]
    descending: bool
    # What must be joined to the runs for the keys to be known.
    join: str = ""

    def sql(self, tie_break: str, *, backwards: bool = False) -> str:
        direction = " DESC" if self.descending != backwards else ""
        if backwards:
            direction += " NULLS FIRST"
            tie_break += " DESC"
        return ", ".join([*(key + direction for key in self.keys), tie_break])


def parse_sort(sort: str) -> tuple[str, bool]:
    """Return the name, and whether it descends. By default a metric or a score does, and a label does not."""
    name, _, direction = sort.rpartition(":")
    if direction.lower() not in ("asc", "desc"):
        name, direction = sort, ""
    if name in NAMED_SORTS:
        name, descending = parse_sort(NAMED_SORTS[name])
    else:
        descending = name in METRICS or score_named(name) is not None
    return name, direction.lower() == "desc" if direction else descending


def run_order(snapshot: "Snapshot", sort: str) -> Order:
    """Sort runs. By a field of calls, a run goes by its main model, or else by the first value in the alphabet."""
    name, descending = parse_sort(sort)
    if name in METRICS or name in PERIODS:
        return Order((METRICS.get(name, METRICS["start"]).sql,), descending)
    if (score := score_named(name)) is not None:
        return Order(("sorted_value", "sorted_label"), descending, score_join(snapshot, score, "sorted"))
    from spanbook.features.shared.field_lookup import attribute_sql, field_named

    if (field := LABELS.get(field_named(name))) is None:
        text = labelled(attribute_sql(snapshot, name, (*NAMED_SORTS, *METRICS)))
        # As texts, 10 would come before 9.
        return Order((f"CAST(nullif(regexp_extract({text}, '{_NUMBER}', 1), '') AS DOUBLE)", text), descending)
    if field.call_kind is None or field.name == "model":
        return Order((labelled("model" if field.call_kind else field.sql),), descending)
    first = f"SELECT run, min({labelled(field.sql)}) AS called FROM calls WHERE kind = '{field.call_kind}' GROUP BY run"
    return Order(("called",), descending, f"LEFT JOIN ({first}) AS first_called USING (run)")


def session_order(snapshot: "Snapshot", sort: str) -> Order:
    """Sort sessions by the total of a metric, the mean of a score, or the label of the latest run that has it."""
    order, name = run_order(snapshot, sort), parse_sort(sort)[0]
    if score_named(name) is not None:
        return Order(("avg(sorted_value)", "arg_max(sorted_label, (start_ns, run))"), order.descending, order.join)
    total = METRICS[name].total if name in METRICS else "arg_max({}, (start_ns, run))"
    return Order(tuple(map(total.format, order.keys)), order.descending, order.join)


def sort_groups(groups: list[Group], sort: str | None) -> list[Group]:
    """Sort the groups of `stats` or `usage` by one of their labels or figures."""
    if not (sort and groups):
        return groups
    name, descending = parse_sort(sort)
    rows = [_figures(group) for group in groups]
    known = {key: None for row in rows for key in row}
    if name not in known:
        plain = ", ".join(key for key in known if "." not in key)
        advice = did_you_mean(name, known, f"use one of {plain}")
        raise SpanbookError(f"cannot sort these groups by {name!r}; {advice}")
    values: list[Any] = [row.get(name) for row in rows]
    if not sort.lower().endswith(":asc") and any(isinstance(value, int | float) for value in values):
        descending = True
    order = sorted(
        (n for n, value in enumerate(values) if value is not None), key=values.__getitem__, reverse=descending
    )
    return [groups[n] for n in (*order, *(n for n, value in enumerate(values) if value is None))]


def _figures(group: Any) -> dict[str, Any]:
    """Return what a group can be sorted by: its numbers under their JSON paths and metrics' names, and its labels."""
    from spanbook.features.shared.figures import all_tokens_of

    figures = _numbers(to_builtins(group)) | {"tokens": all_tokens_of(group.tokens)}
    figures |= {name: figures[metric.key] for name, metric in METRICS.items() if metric.key in figures}
    means = {SCORE_PREFIX + name: each.mean for name, each in getattr(group, "scores", {}).items()}
    return figures | dict(group.by) | {name: mean for name, mean in means.items() if mean is not None}


def _numbers(document: dict[str, Any], path: str = "") -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    for key, value in document.items():
        if isinstance(value, dict) and path + key != "by":
            numbers |= _numbers(value, f"{path}{key}.")
        elif value is None or isinstance(value, int | float):
            numbers[path + key] = value
    return numbers
