"""Counters and histograms that are read from the tables, where a span that is sent twice is stored once."""

import re
import time
from collections.abc import Hashable
from itertools import accumulate
from typing import Any

from spanbook.features.prometheus.instruments import INSTRUMENTS, Instrument
from spanbook.model.metrics import Exemplar, Family, Series
from spanbook.storage.snapshot import Snapshot

# Senders choose the values of labels. The first limit bounds what is given out; the second bounds memory, and is
# higher because the store's history, which is never given out, uses some of it.
MAX_SERIES = 500
_MAX_TRACKED = 5000
OVERFLOW_LABEL = "otel.metric.overflow"
_LABEL_LENGTH = 128
_TRACE_ID = re.compile(r"[0-9a-f]{32}")

# None is the series for all that is past a limit.
Labels = tuple[str | None, ...] | None
# For each series: the sum, then how many values are at most each bound, then how many there are.
Totals = dict[Labels, list[int]]


class Meter:
    """Counts what is stored after the snapshot that it starts with, by any process."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._start_ns = time.time_ns()
        self._first = snapshot.status
        self._deletions = snapshot.status.deletions
        self._tallies = [_Tally(instrument, snapshot) for instrument in INSTRUMENTS]

    def measure(self, snapshot: Snapshot) -> list[Family]:
        status = snapshot.status
        families = [tally.measure(snapshot, status.deletions != self._deletions) for tally in self._tallies]
        self._deletions = status.deletions
        losses = {"unwritten": status.lost - self._first.lost, "damaged": status.damaged - self._first.damaged}
        series = [Series({"reason": reason}, count) for reason, count in losses.items()]
        families.append(Family("spanbook.journal_drops", "counter", "{record}", "Records lost in a journal", series))
        for family in families:
            family.start_ns = self._start_ns
        return families


class _Tally:
    def __init__(self, instrument: Instrument, snapshot: Snapshot) -> None:
        self._instrument = instrument
        self._width = len(instrument.bounds) + 2 if instrument.bounds else 1
        self._tracked: set[Labels] = set()
        # Only the parts of the store that have changed are read again.
        self._by_part: dict[Hashable, Totals] = {}
        self._exemplars: dict[tuple[Labels, int], Exemplar] = {}
        self._base = self._totals(snapshot, with_exemplars=False)
        self._counted: Totals = {}
        self._given_out: set[Labels] = set()
        if not instrument.rows.labels:
            self._counted[()] = self._zeros()

    def measure(self, snapshot: Snapshot, after_deletion: bool) -> Family:
        totals = self._totals(snapshot, with_exemplars=True)
        if self._instrument.is_gauge:
            self._given_out.clear()
            return self._family(totals)
        for labels in {*totals, *self._base, *self._counted}:
            total, base, counted = (each.get(labels) or self._zeros() for each in (totals, self._base, self._counted))
            # A late span can lower a total, but a fall would read as a restart. The counter stays still instead.
            counted = [max(shown, now - then) for shown, now, then in zip(counted, total, base, strict=True)]
            if any(counted) or (labels in totals and labels not in self._base):
                self._counted[labels] = counted
            if after_deletion:
                self._base[labels] = [now - shown for now, shown in zip(total, counted, strict=True)]
        return self._family(self._counted)

    def _totals(self, snapshot: Snapshot, *, with_exemplars: bool) -> Totals:
        parts = snapshot.totals_by_part(self._instrument.rows.view, *self._sql(with_exemplars), known=self._by_part)
        self._by_part = {key: self._by_part.get(key) or self._read(rows) for key, rows in parts.items()}
        totals: Totals = {}
        for part in self._by_part.values():
            for labels, numbers in part.items():
                _add(totals, labels, numbers)
        return totals

    def _read(self, rows: list[tuple[Any, ...]]) -> Totals:
        read: Totals = {}
        for bucket, total, count, run, value, time_ns, *given in rows:
            labels = _within(self._tracked, tuple(given), _MAX_TRACKED)
            numbers = [total, *(count if bucket <= each else 0 for each in range(self._width - 1))]
            _add(read, labels, numbers)
            latest = self._exemplars.get((labels, bucket))
            if run is None or not _TRACE_ID.fullmatch(run):
                continue
            if latest is None or (latest.time_ns, latest.trace_id) <= (time_ns, run):
                self._exemplars[labels, bucket] = Exemplar(run, self._in_unit(value), time_ns)
        return read

    def _sql(self, with_exemplars: bool) -> tuple[str, str]:
        """Build the query: what it selects, and from what."""
        instrument, rows = self._instrument, self._instrument.rows
        labels = "".join(f", nullif(left({sql}, {_LABEL_LENGTH}), '')" for sql in rows.labels.values())
        bucket, latest = "0", "NULL, NULL, NULL"
        if instrument.bounds:
            steps = (
                f"WHEN v <= {round(bound * instrument.per_unit)} THEN {n}" for n, bound in enumerate(instrument.bounds)
            )
            bucket = f"CASE {' '.join(steps)} ELSE {len(instrument.bounds)} END"
        if instrument.bounds and with_exemplars:
            latest = "arg_max(run, (start_ns, run, v)), arg_max(v, (start_ns, run, v)), max(start_ns)"
        source = f"SELECT *, {instrument.value} AS v FROM {rows.view} WHERE {rows.condition}"
        return f"{bucket}, sum(v), count(*), {latest}{labels}", f"({source}) WHERE v >= 0"

    def _family(self, totals: Totals) -> Family:
        instrument = self._instrument
        bounded: Totals = {}
        for labels, numbers in totals.items():
            _add(bounded, _within(self._given_out, labels, MAX_SERIES), numbers)
        series = []
        for labels, (total, *counts) in bounded.items():
            named = (
                zip(instrument.rows.labels, labels, strict=True) if labels is not None else [(OVERFLOW_LABEL, "true")]
            )
            # A value that moved to a lower bucket must not leave that one above the next.
            counts = list(accumulate(reversed(counts), min))[::-1]
            exemplars = [
                self._exemplars.get((labels, bucket)) if count else None for bucket, count in enumerate(counts)
            ]
            series.append(Series({name: text for name, text in named if text}, self._in_unit(total), counts, exemplars))
        return Family(
            instrument.name, instrument.kind, instrument.unit, instrument.description, series, instrument.bounds
        )

    def _in_unit(self, number: int) -> float:
        return number / self._instrument.per_unit

    def _zeros(self) -> list[int]:
        return [0] * self._width


def _within(admitted: set[Labels], labels: Labels, most: int) -> Labels:
    if len(admitted) < most:
        admitted.add(labels)
    return labels if labels in admitted else None


def _add(totals: Totals, labels: Labels, numbers: list[int]) -> None:
    held = totals.get(labels)
    totals[labels] = numbers if held is None else [one + other for one, other in zip(held, numbers, strict=True)]
