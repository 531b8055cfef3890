"""The server's handle on the process that runs evaluators, so that no user's code or slow judge can hold it up."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from spanbook.errors import SpanbookError
from spanbook.settings import Settings

# Long enough to save the results that it has.
_STOP_SECONDS = 10
# Ctrl-C reaches the whole group, and the server then stops this process in its own time.
_START = """import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from spanbook.features.evaluators.following import main
main()"""


@contextmanager
def evaluating_new_runs(settings: Settings, path: str) -> Iterator[None]:
    """Run the evaluators of a file until the block ends. Raises SpanbookError at once if the file is wrong."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _START, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert process.stdin and process.stdout
    try:
        # Not as arguments, where other users could read the key.
        process.stdin.write(msgspec.json.encode(settings) + b"\n")
        process.stdin.flush()
        with process.stdout:
            answer = process.stdout.readline().decode()
        if answer.strip() or not answer:
            raise SpanbookError(answer.strip() or f"loading {path} ended its process with status {process.wait()}")
        yield
    finally:
        with suppress(OSError, subprocess.TimeoutExpired):
            process.stdin.close()
            process.wait(_STOP_SECONDS)
        process.kill()
        process.wait()
