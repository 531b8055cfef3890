"""Give freed memory back to the system. The allocators of glibc and DuckDB would keep the most that was ever used."""

import ctypes
import os
import sys
import threading
import time

_TRIM_SECONDS = 1
# The option of `mallopt` that limits glibc's arenas. By default there is one for each thread, up to eight a core.
_M_ARENA_MAX = -8
_ARENAS = 2


def keep_memory_low() -> None:
    """Set up the allocators of a process that runs for long. Call it before DuckDB is loaded."""
    # Without this thread, DuckDB's jemalloc returns an arena's free pages only when that arena is next used.
    os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "background_thread:true")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.mallopt(_M_ARENA_MAX, _ARENAS)
        threading.Thread(target=_keep_trimming, args=[libc], daemon=True).start()


def _keep_trimming(libc: ctypes.CDLL) -> None:
    while True:
        time.sleep(_TRIM_SECONDS)
        libc.malloc_trim(0)
