"""The runs of both sides as columns. Past a limit they are a sample, which keeps time and memory flat."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from spanbook.analysis.fields import METRICS, PROMPT_TOKENS
from spanbook.features.releases.score_sample import ScoreSample, draw_scores
from spanbook.features.shared.filters import RunFilter
from spanbook.model.activities import BACKGROUND, OF_RUN, OUTSIDE_RUN, SHARED
from spanbook.storage.schema import literal
from spanbook.storage.snapshot import Snapshot

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.intp]
Texts = NDArray[np.object_]

# Enough to see a change of a few percent, which is the least that counts as one.
MAX_RUNS = 20_000
MAX_SLICES = 40
NO_SLICE = "(no slice)"
OTHER_SLICES = "(other slices)"
OTHER_NAMES = "(other names)"
# Attributes that begin so tell of the release or of how a run went, not of the traffic that it was given.
NOT_TRAFFIC = ("gen_ai.", "spanbook.", "error.", "exception.", "http.response.", "telemetry.", "process.")
_MAX_ATTRIBUTES = 64
_HASH_RANGE = 2**20

_METERED = "CASE WHEN metered_calls = billable_calls AND ended THEN {} END"
_ENDED = "CASE WHEN ended THEN {} END"
_ONLY_FAILED_CALLS_LACK_USAGE = """(llm_errors > 0 AND metered_calls + llm_errors >= llm_calls AND ended
    AND gaps + dropped = 0 AND NOT list_has_any(codes, ['broken_trace', 'unreadable_source']))"""
# What is not called `retry_` leaves out failed attempts, and all that came between two attempts.
_NUMBERS = {
    "weight": "weight",
    "complete": f"(complete OR {_ONLY_FAILED_CALLS_LACK_USAGE})::INT",
    "unfinished": "(stop_reason IN ('running', 'unknown'))::INT",
    "failed": "(verdict = 'fail')::INT",
    "stopped": "CASE WHEN stop_reason NOT IN ('running', 'unknown') "
    "THEN (stop_reason NOT IN ('done', 'interrupted'))::INT END",
    "model_errors": "llm_errors / nullif(llm_calls, 0)",
    "tool_errors": "tool_errors / nullif(tool_calls - tool_unknown, 0)",
    "latency": _ENDED.format("duration_ns"),
    "cost": _METERED.format("cost_nanos"),
    "steps": _ENDED.format("steps"),
    "all_model_calls": _ENDED.format("llm_calls"),
    "amplification": _ENDED.format("attempts / nullif(operations, 0)"),
    "operations": "operations",
    "model_calls": _ENDED.format("llm_calls - redone_llm_calls"),
    "tool_calls": _ENDED.format("tool_calls + retrievals - redone_calls + redone_llm_calls"),
    "retries": _ENDED.format(METRICS["retries"].sql),
    "redone_calls": "redone_calls",
    "prompt": _METERED.format(f"{PROMPT_TOKENS} - retry_prompt"),
    "cache_read": _METERED.format("cache_read - retry_cache_read"),
    "output": _METERED.format("output - retry_output"),
    "first_prompt": "first_prompt",
    "system_bytes": "system_bytes",
    "context_bytes": "context_bytes",
    "token_cost": _METERED.format("cost_nanos - fee_nanos - retry_nanos"),
    "fees": "fee_nanos",
    "retry_cost": "retry_nanos",
    "model_time": _ENDED.format("model_ns - retry_model_ns"),
    "tool_time": _ENDED.format("tools_ns - retry_tools_ns"),
    "queue_time": _ENDED.format("waiting_ns - retry_waiting_ns"),
    "person_time": _ENDED.format("person_ns - retry_person_ns"),
    "gap_time": _ENDED.format(
        "unexplained_ns - retry_ns + retry_model_ns + retry_tools_ns + retry_waiting_ns + retry_person_ns"
    ),
    "retry_time": "CASE WHEN ended AND model_ns IS NOT NULL THEN retry_ns END",
    "retry_model_time": "retry_model_ns",
    "retry_tool_time": "retry_tools_ns",
    "back_off_time": "CASE WHEN ended AND model_ns IS NOT NULL THEN retry_waiting_ns END",
    "blurred_model_calls": "blurred_model_calls",
    "blurred_model_time": "blurred_model_ns",
    "blurred_tool_calls": "blurred_tool_calls",
    "blurred_tool_time": "blurred_tool_ns",
}
_LABELS = ("run", "slice", "scenario", "name", "user", "model", "models", "prompt_id")


class Runs(msgspec.Struct, eq=False):
    """The runs of both sides as arrays. Unknown is NaN among the numbers, and the empty text elsewhere."""

    numbers: dict[str, Floats]
    labels: dict[str, Texts]
    attributes: dict[str, Texts]
    is_new: Flags

    def __len__(self) -> int:
        return len(self.is_new)

    def only(self, chosen: Flags) -> "Runs":
        return Runs(
            {name: column[chosen] for name, column in self.numbers.items()},
            {name: column[chosen] for name, column in self.labels.items()},
            {name: column[chosen] for name, column in self.attributes.items()},
            self.is_new[chosen],
        )


class Sample(msgspec.Struct):
    """One side's runs. As Python's rows, their numbers would take four times the memory."""

    # One row for each name in `_NUMBERS`, and one column for each run.
    numbers: Floats
    # For each run: its labels, and then its attributes as JSON.
    texts: list[tuple[Any, ...]]
    # How many runs each stands for, by its slice.
    weights: dict[str | None, float]
    default_weight: float
    scores: ScoreSample

    def __len__(self) -> int:
        return len(self.texts)


def draw(snapshot: Snapshot, where: RunFilter, *, pinned: bool = False) -> Sample:
    """Sample the runs. Small slices are taken whole, to stay visible. `pinned` allows the runs of ablations."""
    condition, parameters = where.sql() if pinned else where.metrics_sql()
    largest = f"ORDER BY count(*) DESC, slice LIMIT {MAX_SLICES}"
    sql = f"SELECT slice, count(*), sum(count(*)) OVER () FROM runs WHERE {condition} GROUP BY slice {largest}"
    counts = snapshot.rows(sql, parameters)
    scores = draw_scores(snapshot, (condition, parameters))
    weights, default_weight = dict[str | None, float](), 1.0
    if counts and (total := counts[0][2]) > MAX_RUNS:
        rest = total - sum(count for _, count, _ in counts)
        share = MAX_RUNS / (len(counts) + bool(rest))
        weights = {name: max(1.0, count / share) for name, count, _ in counts}
        default_weight = max(1.0, rest / share)
        cases = " ".join(
            f"WHEN slice {'IS NULL' if name is None else f'= {literal(name)}'} THEN {round(_HASH_RANGE / weight)}"
            for name, weight in weights.items()
        )
        limit = f"CASE {cases} ELSE {round(_HASH_RANGE / default_weight)} END"
        condition += f" AND md5_number_lower(run) % {_HASH_RANGE} < {limit}"
    columns = ", ".join((*(f"({sql})::DOUBLE" for sql in _NUMBERS.values()), *(f'"{name}"' for name in _LABELS)))
    rows = snapshot.rows(f"SELECT {columns}, attributes FROM runs WHERE {condition} ORDER BY run", parameters)
    numbers = np.array([[row[at] for row in rows] for at in range(len(_NUMBERS))], dtype=float)
    return Sample(numbers, [row[len(_NUMBERS) :] for row in rows], weights, default_weight, scores)


def combine(base: Sample, new: Sample) -> Runs:
    numbers = dict(zip(_NUMBERS, np.hstack([base.numbers, new.numbers]), strict=True))
    *columns, attributes = zip(*base.texts, *new.texts, strict=True)
    labels = {name: _texts(column) for name, column in zip(_LABELS, columns, strict=True)}
    at = _LABELS.index("slice")
    numbers["weight"] *= [side.weights.get(row[at], side.default_weight) for side in (base, new) for row in side.texts]
    is_new = np.arange(len(base) + len(new)) >= len(base)
    # Without step spans on both sides, each model call is a step.
    if not all(np.nansum(numbers["steps"][side]) for side in (is_new, ~is_new)):
        numbers["steps"] = numbers["all_model_calls"]
    labels["slice"][labels["slice"] == ""] = NO_SLICE
    for field, others in (("slice", OTHER_SLICES), ("name", OTHER_NAMES)):
        commonest = dict(Counter(labels[field]).most_common(MAX_SLICES))
        labels[field] = _texts([name if name in commonest else others for name in labels[field]])
    return Runs(numbers, labels, _attributes(attributes), is_new)


def exact_means(snapshot: Snapshot, where: RunFilter) -> dict[str, float | None]:
    """Return the mean latency and cost of all the runs, whatever their mix."""
    condition, parameters = where.metrics_sql()
    names = "latency", "cost"
    means = ", ".join(
        f"sum(({sql})::DOUBLE * weight) / nullif(sum(CASE WHEN ({sql}) IS NOT NULL THEN weight END), 0)"
        for sql in map(_NUMBERS.get, names)
    )
    return dict(zip(names, snapshot.rows(f"SELECT {means} FROM runs WHERE {condition}", parameters)[0], strict=True))


def codes_of(*columns: Texts | Codes) -> Codes:
    """Number each distinct combination of values, from 0."""
    seen: dict[tuple[Any, ...], int] = {}
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return np.array([seen.setdefault(row, len(seen)) for row in rows], dtype=np.intp)


def _attributes(documents: tuple[str, ...]) -> dict[str, Texts]:
    decoded = [msgspec.json.decode(document) for document in documents]
    # An activity's id differs between programs, and so between releases, but says nothing of either.
    names = (name for each in decoded for name in each if name not in (OF_RUN, OUTSIDE_RUN, SHARED, BACKGROUND))
    commonest = Counter(names).most_common(_MAX_ATTRIBUTES)
    return {name: _texts([_as_text(each.get(name)) for each in decoded]) for name in sorted(dict(commonest))}


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def _texts(values: Any) -> Texts:
    return np.array([value or "" for value in values], dtype=object)
