"""Run a job of the server in a process of its own, so that no user's code, slow judge or scan can hold the server up.

A job is a module whose `start(settings, arguments, stop)` raises SpanbookError or returns functions to run in threads.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

import msgspec

from spanbook.errors import SpanbookError, cause_of
from spanbook.features.shared.child_process import start_child, stop_child
from spanbook.features.shared.memory import keep_memory_low
from spanbook.model.printable import printable
from spanbook.settings import Settings

# Long enough to save the results that it has.
_STOP_SECONDS = 12
_RESTART_SECONDS = 5
_START = f"from {__name__} import main; main()"


@contextmanager
def running_job(name: str, module: str, settings: Settings, *arguments: str) -> Iterator[None]:
    """Run a job until the block ends, and start it again if it dies. Raises SpanbookError if it cannot start."""
    process, stop = _start(name, module, settings, arguments), threading.Event()

    def supervise() -> None:
        nonlocal process
        reported = ""
        while not stop.wait(_RESTART_SECONDS):
            if process.poll() is None:
                continue
            stop_child(process, _STOP_SECONDS)
            try:
                process, reported = _start(name, module, settings, arguments), ""
                report(f"the process of the {name} had ended, and was started again")
            except (SpanbookError, OSError) as error:
                if str(error) != reported:
                    report(f"the process of the {name} has ended, and cannot start again: {error}")
                reported = str(error)

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stop.set()
        supervisor.join()
        stop_child(process, _STOP_SECONDS)


def repeat(
    step: Callable[[], None], stop: threading.Event, rest: Callable[[Exception | None], float], prefix: str
) -> None:
    """Call `step` until stopped. `rest` gives the seconds to wait after it, from its error if it raised one.

    An error is reported after `prefix`, and not again while it stays the same.
    """
    reported, seconds = "", 0.0
    while not stop.wait(seconds):
        try:
            step()
            reported, seconds = "", rest(None)
        except Exception as error:
            if (cause := cause_of(error)) != reported and not stop.is_set():
                report(f"{prefix}: {cause}")
            reported, seconds = cause, rest(error)


def report(text: str) -> None:
    print(printable(f"spanbook: {text}"), file=sys.stderr, flush=True)


def main() -> None:
    """Read the settings, answer with a line that is empty or an error, and run the job until the input closes."""
    keep_memory_low()
    module, *arguments = sys.argv[1:]
    settings, stop = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings), threading.Event()
    with open(os.dup(1), "w", encoding="utf-8") as answer:
        # The user's code may print as it loads.
        os.dup2(2, 1)
        try:
            threads = [threading.Thread(target=each) for each in import_module(module).start(settings, arguments, stop)]
        except SpanbookError as error:
            print(printable(str(error)), file=answer)
            return
        print(file=answer)
    for thread in threads:
        thread.start()
    sys.stdin.buffer.read()
    stop.set()
    for thread in threads:
        thread.join()


def _start(name: str, module: str, settings: Settings, arguments: tuple[str, ...]) -> "subprocess.Popen[bytes]":
    process = start_child(_START, module, *arguments)
    assert process.stdin and process.stdout
    try:
        # Not as arguments, where other users could read the key.
        process.stdin.write(msgspec.json.encode(settings) + b"\n")
        process.stdin.flush()
        with process.stdout:
            answer = process.stdout.readline().decode()
        if answer.strip() or not answer:
            raise SpanbookError(answer.strip() or f"loading the {name} ended its process with status {process.wait()}")
    except BaseException:
        stop_child(process, _STOP_SECONDS)
        raise
    return process
