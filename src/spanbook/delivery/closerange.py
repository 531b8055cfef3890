"""Keep `os.closerange` from running while the delivery thread has a file open for a moment.

Such a file has the lowest free number, which is the very one that the program would be given next.
"""

import _thread
import os
from functools import cache, wraps

from spanbook.delivery.unpatched import unpatched

# A hung disk or name server must not hang the program.
_LONGEST_WAIT_SECONDS = 5

opening_files = unpatched(_thread, "allocate_lock")()


@cache
def guard_closerange() -> None:
    closerange = os.closerange

    @wraps(closerange)
    def closerange_when_idle(low: int, high: int, /) -> None:
        is_held = opening_files.acquire(timeout=_LONGEST_WAIT_SECONDS)
        try:
            closerange(low, high)
        finally:
            if is_held:
                opening_files.release()

    os.closerange = closerange_when_idle


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=opening_files._at_fork_reinit)
