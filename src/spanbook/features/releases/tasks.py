"""The file of regression tasks and objectives that `gate` checks."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from spanbook.errors import SpanbookError
from spanbook.features.releases.measures import MEASURES, measure_named, score_in
from spanbook.features.shared.filters import LABEL_FILTERS, RunFilter, parse_filter
from spanbook.model.printable import printable_json
from spanbook.model.records import VERDICT_SCORE
from spanbook.settings import Settings, explain_invalid, read_toml
from spanbook.storage.snapshot import Snapshot

MIN_RUNS = 20
_TABLES = ("task", "objective")


class Task(msgspec.Struct, forbid_unknown_fields=True):
    """A limit on one measure. One that a diagnosis wrote names its report and the runs that showed the problem."""

    metric: str
    max: float | None = None
    min: float | None = None
    id: str = ""
    slice: str | None = None
    where: dict[str, str | int | bool] = {}
    min_runs: int = MIN_RUNS
    report: str | None = None
    source_runs: list[str] = []
    # Where its limit was measured. A release that also ran elsewhere is checked there alone.
    source_environment: str | None = None
    # How far the value may be below or above that of the release `baseline`, in the metric's own units.
    max_fall: float | None = None
    max_rise: float | None = None
    # For a score: one of those two, whichever is for the worse.
    max_worse: float | None = None
    baseline: str | None = None

    @property
    def is_relative(self) -> bool:
        return (self.max_fall, self.max_rise, self.max_worse) != (None, None, None)

    def conditions(self) -> dict[str, str]:
        """Give its `slice` and its `where` as one."""
        return ({"slice": self.slice} if self.slice else {}) | as_labels(self.where)


def read_tasks(path: str) -> list[Task]:
    return tasks_in(read_toml(path), path)


def tasks_in(document: dict[str, Any], source: str) -> list[Task]:
    if strange := sorted(document.keys() - set(_TABLES)):
        raise SpanbookError(
            f"{source} has an unknown key `{strange[0]}`; begin each entry with [[task]] or [[objective]]"
        )
    tasks = []
    for table, entries in document.items():
        for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
            try:
                tasks.append(task_in(entry))
            except (msgspec.ValidationError, ValueError) as error:
                cause = explain_invalid(error)
                raise SpanbookError(f"{source}, {table} {number}: {cause}") from None
    if not tasks:
        raise SpanbookError(f"{source} holds no [[task]] or [[objective]], so there is nothing to check")
    return tasks


def task_id(slice_label: str | None, metric: str) -> str:
    """Name a task that a diagnosis writes, such as `refunds-cost-per-run-usd`."""
    return re.sub(r"[\W_]+", "-", f"{slice_label or 'all'} {metric}").strip("-")


def number_namesakes(tasks: Iterable[Task]) -> list[Task]:
    """Number the tasks that share an id, since reports and CI servers tell tasks apart by it."""
    named: dict[str, Task] = {}
    numbers = Counter[str]()
    for task in tasks:
        name = task.id
        while name in named:
            numbers[task.id] += 1
            name = f"{task.id}-{numbers[task.id] + 1}"
        named[name] = msgspec.structs.replace(task, id=name)
    return list(named.values())


def format_tasks(tasks: Iterable[Task]) -> str:
    return "\n".join("\n".join(_lines(task)) + "\n" for task in tasks)


def as_labels(where: Mapping[str, str | int | bool]) -> dict[str, str]:
    """Write the values of a `where` as they would be typed in a filter."""
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in where.items()}


def scope_of(where: Mapping[str, str | int | bool], snapshot: Snapshot, settings: Settings) -> RunFilter:
    given = as_labels(where)
    attributes = [f"{name}={value}" for name, value in given.items() if name not in LABEL_FILTERS]
    labels = {name: value for name, value in given.items() if name in LABEL_FILTERS}
    return parse_filter(labels, snapshot, settings, None, attributes)


def task_in(entry: object) -> Task:
    """Read one entry, or raise ValueError."""
    task = msgspec.convert(entry, Task, strict=False)
    score = score_in(metric := task.metric.strip())
    task.metric = metric if score else metric.lower()
    if (measure := measure_named(task.metric)) is None:
        raise ValueError(f"unknown metric {task.metric!r}; use score:NAME or one of {', '.join(MEASURES)}")
    if score and score[0] in ("", VERDICT_SCORE):
        raise ValueError("name a score, as in score:stars; for verdicts, the metric is success_rate")
    if task.max_worse is not None and (not score or (task.max_fall, task.max_rise) != (None, None)):
        raise ValueError("`max_worse` is for a score, in place of `max_fall` and `max_rise`")
    bounds = [limit for limit in (task.min, task.max) if limit is not None]
    margins = [limit for limit in (task.max_fall, task.max_rise, task.max_worse) if limit is not None]
    if not (limits := bounds + margins):
        raise ValueError("it needs a `max` or a `min`, or a `max_fall` or `max_rise` from a baseline")
    # Only a score's mean can be negative.
    unsigned = margins if score and not measure.is_rate else limits
    if not all(map(math.isfinite, limits)) or min(unsigned, default=0) < 0 or bounds != sorted(bounds):
        raise ValueError("limits must be finite and not negative, with `min` no more than `max`")
    if task.baseline is not None and not margins:
        raise ValueError("`baseline` needs a `max_fall` or a `max_rise`")
    if measure.is_rate and max(limits) > 1:
        raise ValueError(f"{task.metric} runs from 0 to 1, so write 95% as 0.95")
    if task.slice == "":
        raise ValueError("`slice` is empty; name one, or leave it out for all runs")
    if task.min_runs < 1:
        raise ValueError("`min_runs` must be at least 1")
    task.id = task.id or "-".join(filter(None, (task.slice, task.metric)))
    return task


def _lines(task: Task) -> Iterator[str]:
    yield "[[task]]"
    fields = msgspec.structs.asdict(task)
    for name in dict.fromkeys(("id", "slice", "where", *fields)):
        if fields[name] not in (None, [], {}):
            yield f"{name} = {_toml(fields[name])}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(name)} = {_toml(each)}" for name, each in value.items()) + " }"
    # JSON's strings, numbers and arrays are TOML's too, once every control character is escaped.
    return printable_json(json.dumps(value, ensure_ascii=False).encode()).decode()
