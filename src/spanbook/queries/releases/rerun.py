"""Run the user's scenarios with one factor pinned, into a store that is then thrown away."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.privacy.keys import load_secret
from spanbook.queries.filters import RunFilter
from spanbook.queries.releases.sample import Sample, draw
from spanbook.settings import FILE_NAME, NO_ENDPOINT, Settings
from spanbook.store.manifest import Manifest, read_manifest, write_manifest
from spanbook.store.store import Store

_STANDARD_ERROR = 2


class Rerun(Struct):
    # A line for the shell, or a program and its arguments.
    command: str | list[str]
    # Those of the store that holds the releases.
    settings: Settings
    # Told of each factor before its turn.
    announce: Callable[[str], None] | None = None

    def execute(self, factor: str, where: RunFilter) -> tuple[Sample, int]:
        """The runs that the command recorded, and its exit code. Scenarios that fail may make that anything."""
        if self.announce:
            self.announce(factor)
        with tempfile.TemporaryDirectory(prefix="spanbook-ablation-") as home:
            # The same prices, privacy and key, so that the runs can be compared.
            write_manifest(home, Manifest(prices=read_manifest(self.settings.home).prices))
            if os.path.isfile(in_store := os.path.join(self.settings.home, FILE_NAME)):
                shutil.copy(in_store, home)
            variables = {
                "SPANBOOK_PIN": factor,
                "SPANBOOK_HOME": home,
                "SPANBOOK_KEY": load_secret(self.settings),
                "SPANBOOK_ENDPOINT": NO_ENDPOINT,
                "SPANBOOK_STORE": "",
            }
            if self.settings.prices:
                variables["SPANBOOK_PRICES"] = self.settings.prices
            shell = isinstance(self.command, str)
            code = subprocess.call(self.command, shell=shell, env=os.environ | variables, stdout=_STANDARD_ERROR)
            store = Store(Settings(home=home))
            store.refresh()
            anywhere = structs.replace(where, release=None, environment=None, since_ns=None, until_ns=None)
            with store.read() as snapshot:
                sample = draw(snapshot, anywhere, pinned=True)
        if not sample.rows:
            raise SpanbookError(
                f"with {factor} pinned, --rerun exited with {code} and left no matching run in the store that "
                "SPANBOOK_HOME names; it must run your scenarios with Spanbook recording there"
            )
        return sample, code
