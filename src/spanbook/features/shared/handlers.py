"""What most commands' handlers do: open the store, ingest what is pending, and print the result."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar, cast

import msgspec

from spanbook.features.shared.lookup import LAST
from spanbook.features.shared.operation import Operation, Query
from spanbook.features.shared.options import Options, parse_options, remote_settings, settings_from
from spanbook.features.shared.progress import progress_bar
from spanbook.features.shared.terminal import Screen
from spanbook.features.shared.time_zones import zone_name
from spanbook.ingest.coding_agents import AGENT_LOGS_FILE
from spanbook.model.printable import printable_json
from spanbook.model.values import storable
from spanbook.model.wording import counted
from spanbook.privacy.keys import load_secret
from spanbook.settings import Settings, refuse_if_remote
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import Store
from spanbook.storage.workspaces import check_workspace
from spanbook.worker_pool import spawning_for_queries

if TYPE_CHECKING:
    from spanbook.features.shared.remote import Remote
    from spanbook.ingest.import_result import ImportResult

R = TypeVar("R")


class Subject(msgspec.Struct):
    """What a RUN argument names."""

    source: "Snapshot | Remote"
    settings: Settings
    reference: str
    # How a suggested command should name it. `{run}` stands for its id.
    argument: str
    # For a file: how many runs it holds.
    runs_in_file: int | None = None

    @property
    def snapshot(self) -> Snapshot:
        refuse_if_remote(self.settings)
        return cast(Snapshot, self.source)

    def answer(self, kind: type[Query[R]], options: Options) -> R:
        return self.ask(parse_options(kind, options, run=self.reference))

    def ask(self, query: Query[R]) -> R:
        if isinstance(self.source, Snapshot):
            return query.answer(self.source, self.settings)
        return _ask_server(self.source, query)

    def say_if_one_of_many(self) -> None:
        if (runs := self.runs_in_file or 0) > 1:
            print(
                f"spanbook: that is the last of {runs:,} runs in the file; import it to see the others", file=sys.stderr
            )


def execute(kind: type[Operation[R]], options: Options) -> R:
    """Run an operation with the parameters that the command line gives."""
    return perform(parse_options(kind, options), options)


def perform(operation: Operation[R], options: Options) -> R:
    """Run an operation on the server that the settings name, or else on the store."""
    if remote := open_remote(options):
        return _ask_server(remote, operation)
    with spawning_for_queries():
        return operation.apply(open_store(options))


def open_remote(options: Options) -> "Remote | None":
    if (settings := remote_settings(options)) is None:
        return None
    from spanbook.features.shared.remote import Remote

    return Remote(settings)


def _ask_server(remote: "Remote", operation: Operation[R]) -> R:
    result = remote.ask(operation)
    if remote.missing:
        Screen(sys.stderr).line(("spanbook: ", "yellow"), remote.missing)
    return result


def names_a_file(reference: str) -> bool:
    # A folder named like the start of a run id, such as `db`, does not hide the run.
    is_like_id = os.path.isdir(reference) and not reference.strip("0123456789abcdef")
    return reference != LAST and os.path.exists(reference) and not is_like_id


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
        show_unread(result)


@contextmanager
def open_subject(
    options: Options, reference: str | None, *, comparable: bool = False, with_text: bool = False
) -> Iterator[Subject]:
    """Open the stored run or the file that RUN names.

    A `comparable` file is fingerprinted with the store's key. `with_text` keeps its content while it is open.
    """
    reference = LAST if reference is None else reference
    if not names_a_file(reference):
        given = {name: getattr(options, name) for name in ("home", "remote", "workspace")}
        argument = "{run}" + "".join(f" --{name} {shlex.quote(text)}" for name, text in given.items() if text)
        if remote := open_remote(options):
            yield Subject(remote, remote.settings, storable(reference), argument)
            return
        store = open_store(options)
        with store.read() as snapshot:
            yield Subject(snapshot, store.settings, storable(reference), argument)
        return
    from spanbook.ingest.importing import file_as_store

    settings = settings_from(options, remote="off")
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


def show_unread(result: "ImportResult") -> None:
    """Warn of the records and files that an answer lacks."""
    show_rejections(Screen(sys.stderr), result)
    if error := result.error():
        Screen(sys.stderr).line(("spanbook: ", "yellow"), str(error))


def show_rejections(screen: Screen, result: "ImportResult") -> None:
    for problem in result.problems:
        screen.line(("spanbook: left out ", "yellow"), f"{problem.file}, {problem.place}: {problem.reason}")
    if unlisted := result.rejected - len(result.problems):
        screen.line(("spanbook: left out ", "yellow"), counted(unlisted, "more record"))
    # The result's error names the first.
    for failure in result.failed[1:]:
        screen.line(("spanbook: left out ", "yellow"), f"{failure.file}: {failure.reason}")
