"""Regroup a large import by run, so that each run is ingested once and memory stays flat, in any order of input."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO
from zlib import crc32

import msgspec

from spanbook.model.records import Log, Record, Score, Span, run_of

# What one transaction takes. Memory is a few kilobytes for each.
BATCH_RECORDS = 50_000
# And twice that for each run.
BATCH_RUNS = 15_000
_BUCKETS = 1024

_encode_lines = msgspec.json.Encoder().encode_lines
_decode_lines = msgspec.json.Decoder(Span | Log | Score).decode_lines


class Spool:
    """Holds redacted records: in memory while they are few, and then in a private file that has no name."""

    def __init__(self, folder: str) -> None:
        self.records = 0
        self._folder = folder
        self._held: list[Record] = []
        self._runs: set[str] = set()
        self._file: IO[bytes] | None = None
        # The offset and size of each bucket's pieces in the file.
        self._pieces: list[list[tuple[int, int]]] = [[] for _ in range(_BUCKETS)]

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            self.records += 1
            self._held.append(record)
            self._runs.add(run_of(record))
            if self._is_full():
                self._spill()

    def batches(self) -> Iterator[list[Record]]:
        """Yield lists of about what one transaction takes, each with all the records of its runs."""
        if self._file is not None:
            self._spill()
            with self._file as file:
                for pieces in self._pieces:
                    for offset, size in pieces:
                        file.seek(offset)
                        self._held += (records := _decode_lines(file.read(size)))
                        self._runs.update(map(run_of, records))
                    if self._is_full():
                        yield self._take()
        if self._held:
            yield self._take()

    def _is_full(self) -> bool:
        return len(self._held) >= BATCH_RECORDS or len(self._runs) >= BATCH_RUNS

    def _take(self) -> list[Record]:
        held, self._held, self._runs = self._held, [], set()
        return held

    def _spill(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        buckets: list[list[Record]] = [[] for _ in range(_BUCKETS)]
        for number, record in enumerate(self._take()):
            run_id = run_of(record)
            buckets[(crc32(run_id.encode()) if run_id else number) % _BUCKETS].append(record)
        for pieces, records in zip(self._pieces, buckets, strict=True):
            if records:
                pieces.append((self._file.tell(), self._file.write(_encode_lines(records))))
