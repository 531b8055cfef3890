"""Run the user's scenarios with one factor pinned, into a store that is then thrown away."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.features.releases.sample import Sample, draw
from spanbook.features.shared.filters import RunFilter
from spanbook.privacy.keys import load_secret
from spanbook.settings import DEFAULT_WORKSPACE, FILE_NAME, NO_ENDPOINT, Settings
from spanbook.storage.store import Store

_STANDARD_ERROR = 2


class Rerun(Struct):
    # A line for the shell, or a program and its arguments.
    command: str | list[str]
    # Those of the store that holds the releases.
    settings: Settings
    # Told of each factor before its turn.
    announce: Callable[[str], None] | None = None
    # For each factor.
    timeout_ms: float | None = None

    def execute(self, factor: str, where: RunFilter) -> tuple[Sample, int]:
        """Run the command, and return the runs that it recorded and its exit code."""
        if self.announce:
            self.announce(factor)
        with tempfile.TemporaryDirectory(prefix="spanbook-ablation-") as home:
            # The same prices, privacy and key, so that the runs can be compared.
            Store(self.settings).scratch(home).refresh()
            if os.path.isfile(in_store := os.path.join(self.settings.home, FILE_NAME)):
                shutil.copy(in_store, home)
            variables = {
                "SPANBOOK_PIN": factor,
                "SPANBOOK_HOME": home,
                "SPANBOOK_WORKSPACE": DEFAULT_WORKSPACE,
                "SPANBOOK_STORE": "",
                "SPANBOOK_KEY": load_secret(self.settings),
                "SPANBOOK_ENDPOINT": NO_ENDPOINT,
            }
            if self.settings.prices:
                variables["SPANBOOK_PRICES"] = self.settings.prices
            code = self._run(factor, os.environ | variables)
            store = Store(Settings(home=home))
            store.refresh()
            anywhere = structs.replace(where, release=None, environment=None, since_ns=None, until_ns=None)
            with store.read() as snapshot:
                sample = draw(snapshot, anywhere, pinned=True)
        if not sample:
            raise SpanbookError(
                f"with {factor} pinned, --rerun exited with {code} and left no matching run in the store that "
                "SPANBOOK_HOME names; it must run your scenarios with Spanbook recording there"
            )
        return sample, code

    def _run(self, factor: str, environment: dict[str, str]) -> int:
        seconds = None if self.timeout_ms is None else self.timeout_ms / 1000
        # In a session of its own, all that the shell started can be stopped with it. That costs it the terminal.
        apart = seconds is not None and os.name == "posix"
        shell = isinstance(self.command, str)
        with subprocess.Popen(
            self.command, shell=shell, env=environment, stdout=_STANDARD_ERROR, start_new_session=apart
        ) as process:
            try:
                return process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise SpanbookError(
                    f"with {factor} pinned, --rerun did not finish in {seconds:g} s and was stopped; "
                    "fix it, or raise --rerun-timeout"
                ) from None
            finally:
                if apart and process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
