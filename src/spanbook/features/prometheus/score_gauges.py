"""Gauges of the stored runs' latest scores. They are no counters, since a score can be replaced or withdrawn."""

import time
from collections import defaultdict
from typing import Any

from spanbook.features.prometheus.instruments import LABEL_LENGTH, MAX_SERIES, SERVICE_LABELS
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.scores import MOST_LABELS, is_note, latest_scores
from spanbook.model.metrics import Family, Series
from spanbook.privacy.redactor import is_label
from spanbook.storage.snapshot import Snapshot

# A reading that takes longer than this is kept for so many times as long, to bound the share of time that it takes.
_QUICK_SECONDS = 0.5
_KEPT_TIMES = 50
_LABELS = SERVICE_LABELS | {"gen_ai.evaluation.name": "score"}
_KEYS = [f"k{number}" for number in range(len(_LABELS))]
_KEYED = ", ".join(
    f"nullif(left({sql}, {LABEL_LENGTH}), '') AS {key}" for sql, key in zip(_LABELS.values(), _KEYS, strict=True)
)
_SCORED = f"""(SELECT {_KEYED}, value, label, scored_ns FROM ({latest_scores()}) AS latest
    JOIN (SELECT run, service, release, environment FROM runs WHERE {RunFilter().measured_sql()}) AS chosen
    USING (run)) AS scored"""
_BY = ", ".join(_KEYS)
_TOTALS = f"""SELECT {_BY}, count(*) AS n, avg(value) AS mean FROM {_SCORED}
    GROUP BY {_BY} ORDER BY max(scored_ns) DESC, {_BY} LIMIT {MAX_SERIES}"""
_BY_LABEL = f"""SELECT {_BY}, label, n FROM (
        SELECT {_BY}, label, count(*) AS n, max(scored_ns) AS last_ns FROM {_SCORED} WHERE label IS NOT NULL
        GROUP BY {_BY}, label
    ) AS counted QUALIFY count(*) OVER (PARTITION BY {_BY}) <= {MOST_LABELS}
    ORDER BY last_ns DESC, {_BY}, label LIMIT {MAX_SERIES}"""
_GAUGES = {
    "spanbook.score.runs": ("{run}", "Stored runs that have a score"),
    "spanbook.score.mean": ("", "Mean of the stored runs' latest scores"),
    "spanbook.score.labels": ("{run}", "Stored runs whose latest score has a label"),
}


class ScoreGauges:
    """Reads the series that were scored last, up to MAX_SERIES for each gauge."""

    def __init__(self) -> None:
        self._series: dict[str, list[Series]] = {}
        self._kept_until = 0.0

    def measure(self, snapshot: Snapshot) -> list[Family]:
        if (start := time.monotonic()) >= self._kept_until:
            self._series = _read(snapshot) if snapshot.most_rows("scores") else {}
            if (seconds := time.monotonic() - start) > _QUICK_SECONDS:
                self._kept_until = start + seconds * _KEPT_TIMES
        return [Family(name, "gauge", *_GAUGES[name], series) for name, series in self._series.items()]


def _read(snapshot: Snapshot) -> dict[str, list[Series]]:
    series = defaultdict(list)
    for row in snapshot.dicts(_TOTALS):
        series["spanbook.score.runs"].append(Series(_labels(row), row["n"]))
        if row["mean"] is not None:
            series["spanbook.score.mean"].append(Series(_labels(row), row["mean"]))
    for row in snapshot.dicts(_BY_LABEL):
        # What a person wrote stays out of a metrics server.
        if is_label(row["label"]) and not is_note(row[_KEYS[-1]]):
            labels = _labels(row) | {"gen_ai.evaluation.score.label": row["label"]}
            series["spanbook.score.labels"].append(Series(labels, row["n"]))
    return series


def _labels(row: dict[str, Any]) -> dict[str, str]:
    return {name: row[key] for name, key in zip(_LABELS, _KEYS, strict=True) if row[key]}
