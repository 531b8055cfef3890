"""A progress bar on standard error, for work that turns out to be long, and only in a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE_SECONDS = 0.4


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar, moved by a function of the work done and the whole. It goes away when the two are equal."""
    show_at = time.monotonic() + _PATIENCE_SECONDS
    bar: Any = None

    def advance(done: int, whole: int) -> None:
        nonlocal bar
        if done >= whole:
            stack.close()
            return
        if bar is None and time.monotonic() >= show_at and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bar.add_task(label)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, total=whole)

    with ExitStack() as stack:
        yield advance
