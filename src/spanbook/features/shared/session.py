"""What most commands do around their query: open the store, ingest what is pending, and print the result."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import msgspec

from spanbook.features.shared.lookup import LAST
from spanbook.features.shared.operation import Operation, Query
from spanbook.features.shared.options import Options, parse_options, settings_from
from spanbook.features.shared.progress import progress_bar
from spanbook.features.shared.terminal import Screen
from spanbook.features.shared.time_zones import zone_name
from spanbook.ingest.coding_agents import AGENT_LOGS_FILE
from spanbook.model.printable import printable_json
from spanbook.model.values import storable
from spanbook.model.wording import counted
from spanbook.privacy.keys import load_secret
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import Store
from spanbook.storage.workspaces import check_workspace

if TYPE_CHECKING:
    from spanbook.ingest.import_result import ImportResult

R = TypeVar("R")


class Subject(msgspec.Struct):
    """What a RUN argument names."""

    snapshot: Snapshot
    settings: Settings
    reference: str
    # How a suggested command should name it. `{run}` stands for its id.
    argument: str
    # For a file: how many runs it holds.
    runs_in_file: int | None = None

    def answer(self, kind: type[Query[R]], options: Options) -> R:
        return parse_options(kind, options, run=self.reference).answer(self.snapshot, self.settings)

    def say_if_one_of_many(self) -> None:
        if (runs := self.runs_in_file or 0) > 1:
            print(
                f"spanbook: that is the last of {runs:,} runs in the file; import it to see the others", file=sys.stderr
            )


def execute(kind: type[Operation[R]], options: Options) -> R:
    """Run an operation on the store, with the parameters that the command line gives."""
    return parse_options(kind, options).apply(open_store(options))


def open_store(options: Options, *, keep_prices: bool = True, catch_up: bool = True) -> Store:
    """Open the store, up to date. Without `keep_prices`, it is not left remembering the price file.

    With `catch_up`, it first reads what coding agents have added to the folders that were imported before.
    """
    store = Store(settings_from(options))
    check_workspace(store.settings)
    prices, store.prices = store.prices, store.prices if keep_prices else None
    store.make_current(lambda each: update_store(each, catch_up))
    store.prices = prices
    if store.missing:
        Screen(sys.stderr).line(("spanbook: ", "yellow"), store.missing)
    return store


def update_store(store: Store, catch_up: bool = True) -> None:
    """Ingest the journals and, with `catch_up`, read what coding agents have added to their logs."""
    with progress_bar("Reading journals") as progress:
        store.refresh(progress)
    # Asked here, so that a store without such logs never loads their readers.
    if catch_up and os.path.exists(os.path.join(store.home, AGENT_LOGS_FILE)):
        from spanbook.ingest import agent_logs

        with progress_bar("Reading new logs") as progress:
            result = agent_logs.catch_up(store, progress)
        show_rejections(Screen(sys.stderr), result)
        if error := result.error():
            Screen(sys.stderr).line(("spanbook: ", "yellow"), str(error))


@contextmanager
def open_subject(
    options: Options, reference: str | None, *, comparable: bool = False, with_text: bool = False
) -> Iterator[Subject]:
    """Open the stored run or the file that RUN names.

    A `comparable` file is fingerprinted with the store's key. `with_text` keeps its content while it is open.
    """
    reference = LAST if reference is None else reference
    # A folder named like the start of a run id, such as `db`, does not hide the run.
    is_path = os.path.exists(reference) and not (os.path.isdir(reference) and not reference.strip("0123456789abcdef"))
    if reference == LAST or not is_path:
        store = open_store(options)
        with store.read() as snapshot:
            home = f" --home {shlex.quote(options.home)}" if options.home else ""
            workspace = f" --workspace {store.settings.workspace}" if options.workspace else ""
            yield Subject(snapshot, store.settings, storable(reference), "{run}" + home + workspace)
        return
    from spanbook.ingest.importing import file_as_store

    settings = settings_from(options)
    settings = msgspec.structs.replace(settings, record=True) if with_text else settings
    store = Store(msgspec.structs.replace(settings, key=load_secret(settings)) if comparable else settings)
    with (
        progress_bar("Reading") as progress,
        file_as_store(reference, store, options.tz, progress) as (scratch, result),
    ):
        progress(1, 1)
        show_rejections(Screen(sys.stderr), result)
        zone = f" --tz {zone_name(options.tz)}" if options.tz else ""
        with scratch.read() as snapshot:
            yield Subject(snapshot, scratch.settings, LAST, storable(shlex.quote(reference)) + zone, result.runs)


def emit(options: Options, result: R, view: Callable[[Screen, R], None]) -> None:
    """Print a result, as JSON or through its view."""
    if options.json:
        print_json(result)
    else:
        view(Screen(sys.stdout, options.tz), result)


def print_json(result: object) -> None:
    encoded = printable_json(msgspec.json.encode(result))
    sys.stdout.flush()
    sys.stdout.buffer.write((msgspec.json.format(encoded) if sys.stdout.isatty() else encoded) + b"\n")


def show_rejections(screen: Screen, result: "ImportResult") -> None:
    for problem in result.problems:
        screen.line(("spanbook: left out ", "yellow"), f"{problem.file}, {problem.place}: {problem.reason}")
    if unlisted := result.rejected - len(result.problems):
        screen.line(("spanbook: left out ", "yellow"), counted(unlisted, "more record"))
