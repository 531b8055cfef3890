"""The collector's metrics, before they are encoded for Prometheus or OTLP."""

from typing import Literal

from msgspec import Struct


class Exemplar(Struct, frozen=True):
    trace_id: str
    value: float
    time_ns: int


class Series(Struct):
    labels: dict[str, str]
    # For a histogram, the sum.
    value: float
    # For each bound, and then for no bound: how many values are at most that, and the latest in its bucket.
    counts: list[int] = []
    exemplars: list[Exemplar | None] = []


class Family(Struct):
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    unit: str
    description: str
    series: list[Series] = []
    bounds: tuple[float, ...] = ()
    # When its counts were zero.
    start_ns: int = 0
