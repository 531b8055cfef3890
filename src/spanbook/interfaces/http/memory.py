"""Give freed memory back to the system."""

import ctypes
import gc
import sys


def release_memory() -> None:
    """Call this after closing a store. glibc would otherwise keep what its threads had used."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
