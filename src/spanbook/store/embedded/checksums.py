"""Parquet as DuckDB writes it has no checksum, so a flipped bit could be read as another number."""

import os
import zlib
from collections.abc import Iterable
from functools import lru_cache

from spanbook.errors import SpanbookError
from spanbook.store.manifest import Segment, segments_folder

# A file up to this size is checked before it is read, which costs less than opening it in DuckDB.
SMALL_BYTES = 512 * 1024
_CHUNK_BYTES = 1024 * 1024


def checksum(path: str) -> int:
    status = os.stat(path)
    return _checksum(path, status.st_size, status.st_ctime_ns)


def verify(home: str, segments: Iterable[Segment], table: str | None = None, *, only_small: bool = False) -> None:
    """Raises SpanbookError for the first file that is not as it was written."""
    for segment in segments:
        for name in segment.checksums.keys() & ({table} if table else segment.rows.keys()):
            path = os.path.join(segments_folder(home), segment.file_name(name))
            try:
                if (only_small and os.path.getsize(path) > SMALL_BYTES) or checksum(path) == segment.checksums[name]:
                    continue
                fault = "damaged"
            except FileNotFoundError:
                fault = "missing"
            raise SpanbookError(f"{path} is {fault}; restore it from a backup. The other files are untouched")


@lru_cache(maxsize=4096)
def _checksum(path: str, size: int, changed_ns: int) -> int:
    value = 0
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            value = zlib.crc32(chunk, value)
    return value
