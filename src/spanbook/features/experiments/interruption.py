"""Hear Ctrl-C between two steps of the work, and not in the middle of one."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets. A second one raises KeyboardInterrupt, as usual."""
    heard = threading.Event()

    def hear(number: int, frame: object) -> None:
        if heard.is_set():
            raise KeyboardInterrupt
        heard.set()

    is_main = threading.current_thread() is threading.main_thread()
    raising = [each for each in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(each) is signal.default_int_handler]
    for each in raising if is_main else ():
        signal.signal(each, hear)
    try:
        yield heard
    finally:
        for each in raising if is_main else ():
            signal.signal(each, signal.default_int_handler)
