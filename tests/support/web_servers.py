"""Run a real server or worker under `spanbook run`, and read the runs that it left."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from support.wire import SPANBOOK_RUN


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def running(command, launcher=(*SPANBOOK_RUN, "--")):
    """Run `python COMMAND` until the block ends."""
    with subprocess.Popen([*launcher, sys.executable, *shlex.split(command)], start_new_session=True) as program:
        try:
            yield program
            program.terminate()
            program.wait(120)
        finally:
            # A reloader leaves its child behind.
            with suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)


@contextmanager
def serving(command, **options):
    """Yield a client of the server that `command` starts on PORT. It may load `web_apps`."""
    shutil.copy(Path(__file__).with_name("web_apps.py"), ".")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_listening():
        assert program.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running(command.replace("PORT", str(port)), **options) as program:
        wait_until(is_listening)
        url, limits = f"http://127.0.0.1:{port}", httpx2.Limits(max_connections=None)
        with httpx2.Client(base_url=url, verify=False, timeout=180, limits=limits) as client:
            yield client


def runs_by_models(cli):
    """Map the models of each run's calls, joined by spaces, to its name and stop reason."""
    rows = cli.rows(
        """SELECT string_agg(spans.name[6:], ' ' ORDER BY spans.name), traces.name, traces.stop_reason
        FROM traces LEFT JOIN spans ON spans.run = traces.run AND spans.kind = 'llm'
        GROUP BY traces.run, traces.name, traces.stop_reason"""
    )
    found = {models: (name, reason) for models, name, reason in rows}
    assert len(found) == len(rows), rows
    return found
