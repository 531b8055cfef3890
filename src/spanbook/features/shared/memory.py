"""Give freed memory back to the system. The allocators of glibc and DuckDB would keep the most that was ever used."""

import ctypes
import gc
import os
import sys
import threading
import time
from collections.abc import Callable

_TRIM_SECONDS = 1
# Python counts objects, not bytes, so by itself it would leave a cycle that holds a DuckDB connection for minutes.
_COLLECT_SECONDS = 10
# The option of `mallopt` that limits glibc's arenas. By default there is one for each thread, up to eight a core.
_M_ARENA_MAX = -8
_ARENAS = 2


def keep_memory_low() -> None:
    """Set up the allocators of a process that runs for long. Call it before DuckDB is loaded."""
    # Without this thread, DuckDB's jemalloc returns an arena's free pages only when that arena is next used.
    os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "background_thread:true")
    _keep_calling(gc.collect, _COLLECT_SECONDS)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.mallopt(_M_ARENA_MAX, _ARENAS)
        _keep_calling(lambda: libc.malloc_trim(0), _TRIM_SECONDS)


def _keep_calling(function: Callable[[], object], seconds: float) -> None:
    def loop() -> None:
        while True:
            time.sleep(seconds)
            function()

    threading.Thread(target=loop, daemon=True).start()
