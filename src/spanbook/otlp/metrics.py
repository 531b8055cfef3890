"""Metrics as an OTLP request, with cumulative temporality."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE, MetricsData

from spanbook.model.metrics import Family, Series
from spanbook.model.records import OWN_SCOPE


def metrics_request(families: Iterable[Family], resource: Mapping[str, str], now_ns: int) -> MetricsData:
    scope: Any = {"scope": {"name": OWN_SCOPE}, "metrics": [_metric(family, now_ns) for family in families]}
    group: Any = {"resource": {"attributes": _pairs(resource)}, "scope_metrics": [scope]}
    return MetricsData(resource_metrics=[group])


def _metric(family: Family, now_ns: int) -> dict[str, Any]:
    points = [
        {"attributes": _pairs(series.labels), "start_time_unix_nano": family.start_ns, "time_unix_nano": now_ns}
        | (_histogram(family, series) if family.kind == "histogram" else {"as_double": series.value})
        for series in family.series
    ]
    cumulative = {"data_points": points, "aggregation_temporality": AGGREGATION_TEMPORALITY_CUMULATIVE}
    data: dict[str, dict[str, Any]] = {
        "counter": {"sum": cumulative | {"is_monotonic": True}},
        "gauge": {"gauge": {"data_points": points}},
        "histogram": {"histogram": cumulative},
    }
    return {"name": family.name, "unit": family.unit, "description": family.description, **data[family.kind]}


def _histogram(family: Family, series: Series) -> dict[str, Any]:
    return {
        "count": series.counts[-1],
        "sum": series.value,
        "explicit_bounds": family.bounds,
        "bucket_counts": [count - below for below, count in pairwise([0, *series.counts])],
        "exemplars": [
            {"trace_id": bytes.fromhex(each.trace_id), "as_double": each.value, "time_unix_nano": each.time_ns}
            for each in series.exemplars
            if each is not None
        ],
    }


def _pairs(labels: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"key": key, "value": {"string_value": text}} for key, text in labels.items()]
