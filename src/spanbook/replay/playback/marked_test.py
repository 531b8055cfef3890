"""Replay one pytest test in its own process, or record it."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from spanbook.content.recording import AnyEntry, Header, Recording, in_order, read_portable, write_portable
from spanbook.errors import SpanbookError
from spanbook.files import open_private
from spanbook.replay.playback.environment import ENVIRONMENT, in_scratch
from spanbook.replay.playback.live.block import replay_block
from spanbook.replay.playback.live.options import LiveOptions
from spanbook.replay.playback.player import Player
from spanbook.replay.playback.sandbox import Sandbox
from spanbook.replay.recording.recorder import Recorder
from spanbook.replay.recording.run_files import Owner
from spanbook.sdk import interceptor, process
from spanbook.sdk.lifecycle import shutdown, start
from spanbook.sdk.span_state import SpanState
from spanbook.settings import Settings, load_settings

_FLAG = "pytest --spanbook-record"


@contextmanager
def replay_or_record(
    item: pytest.Item, path: str | os.PathLike[str] | None = None, allow_write: Sequence[str] = ()
) -> Iterator[None]:
    file = item.path.parent / (path or Path("recordings", item.path.stem, f"{_file_name(item)}.jsonl"))
    with tempfile.TemporaryDirectory(prefix="spanbook-replay-") as scratch:
        outer = process.active
        settings = in_scratch(outer.settings if outer else load_settings(), os.path.join(scratch, "store"))
        given = [allow_write] if isinstance(allow_write, str | os.PathLike) else allow_write
        # pytest has no public way to the folder that holds every `tmp_path`.
        temporary = item.config._tmp_path_factory.getbasetemp()  # type: ignore[attr-defined]
        writable = [scratch, str(temporary), *given]
        if item.config.getoption("spanbook_record"):
            with _recording(file, settings):
                yield
        elif item.config.getoption("spanbook_live"):
            with _replaying_live(file, settings, writable):
                yield
        else:
            with _replaying(file, settings, scratch, writable):
                yield


def _file_name(item: pytest.Item) -> str:
    name = item.nodeid.partition("::")[2].replace("::", ".")
    safe = re.sub(r"[^\w.\[\]-]", "_", name)[:100]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@contextmanager
def _playing(current: Any, settings: Settings) -> Iterator[None]:
    outer = interceptor.current, process.active
    interceptor.current = current
    try:
        start(current.adopt(settings), {})
        yield
    finally:
        shutdown()
        interceptor.current, process.active = outer


def _read(file: Path) -> Recording:
    if not file.exists():
        raise SpanbookError(f"there is no recording at {file}; make it with {_FLAG}")
    return read_portable(str(file))


@contextmanager
def _replaying_live(file: Path, settings: Settings, writable: list[str]) -> Iterator[None]:
    try:
        recording = _read(file)
        with _recording(file, settings), replay_block(recording, LiveOptions(), writable):
            yield
    except SpanbookError as error:
        raise pytest.fail.Exception(f"spanbook: {error}", pytrace=False) from None


@contextmanager
def _replaying(file: Path, settings: Settings, scratch: str, writable: list[str]) -> Iterator[None]:
    try:
        player = Player(_read(file), settings)
    except SpanbookError as error:
        raise pytest.fail.Exception(f"spanbook: {error}", pytrace=False) from None
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in ENVIRONMENT.items():
                patch.setenv(name, value)
            patch.setattr(tempfile, "tempdir", scratch)
            with _playing(player, settings), Sandbox(writable, player.refuse):
                yield
    except BaseException as error:
        # The test's own failure says more than the inputs that it left unused.
        if not player.has_stopped or isinstance(error, KeyboardInterrupt):
            raise
    finally:
        player.scheduler.open()
    if (stop := player.outcome().stop) is not None:
        lines = [f"spanbook: {stop.status} from {file}", *stop.lines(), "", f"To record it again: {_FLAG}"]
        raise pytest.fail.Exception("\n".join(lines), pytrace=False) from None


@contextmanager
def _recording(file: Path, settings: Settings) -> Iterator[None]:
    recorder = Recorder(entries := _InMemory(settings.home))
    # A test that fails for want of a key must not cost a good recording.
    keep = not file.exists()
    try:
        with _playing(recorder, settings):
            yield
        keep = True
    finally:
        recorder.finish()
        if keep:
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_name(f"{file.name}.{os.getpid()}")
            with open(draft, "wb", opener=open_private) as output:
                write_portable(Recording(Header(), in_order(entries.kept)), output)
            draft.replace(file)


class _InMemory:
    """Collects a test's entries as one recording, however many runs it opens."""

    def __init__(self, home: str) -> None:
        self._home = home
        self.kept: list[AnyEntry] = []

    def adopt(self, settings: Settings) -> Settings:
        return in_scratch(settings, self._home)

    def is_open(self) -> bool:
        return True

    def owner_of(self, span: SpanState | None) -> Owner:
        return Owner("test")

    def append(self, owner: Owner, entries: list[AnyEntry]) -> None:
        self.kept += entries
