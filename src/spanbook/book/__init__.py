"""The store from Python. This module is part of `import spanbook`, so it loads nothing until it is used."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from spanbook.book.book import Book
    from spanbook.content.recording import Recording
    from spanbook.replay.playback.live.block import LiveReplay


def open(
    home: str | os.PathLike[str] | None = None,
    *,
    workspace: str | None = None,
    prices: str | os.PathLike[str] | None = None,
    key: str | None = None,
) -> "Book":
    """Open the store in the folder `home`, or the server at that URL with its `key`.

    By default it is the one that the command line uses.
    """
    from spanbook.book.book import Book
    from spanbook.errors import NotFound, SpanbookError
    from spanbook.settings import load_settings, refuse_if_remote, server_home
    from spanbook.storage.workspaces import check_workspace

    paths = {name: os.fspath(path) for name, path in (("home", home), ("prices", prices)) if path is not None}
    if "://" in paths.get("home", ""):
        paths["remote"] = paths.pop("home")
    settings = load_settings(**paths, workspace=workspace, remote_key=key)
    if settings.remote is not None:
        if prices is not None:
            refuse_if_remote(settings, "`prices`")
        return Book(settings)
    if key is not None:
        raise SpanbookError("`key` is for a server; give its address too, as in spanbook.open('https://...', key=...)")
    # A misspelt folder would otherwise read as a store with no runs.
    if home is not None and not os.path.exists(server_home(settings)):
        raise NotFound(f"there is no store at {server_home(settings)}")
    check_workspace(settings)
    return Book(settings)


def live_replay(
    source: "str | os.PathLike[str] | Recording",
    *,
    model: str | None = None,
    system_prompt: str | Callable[[str], str] | None = None,
    from_call: int | None = None,
    allow: Sequence[str] = (),
    allow_write: Sequence[str] = (),
    run_reads: bool = True,
) -> "AbstractContextManager[LiveReplay]":
    """Serve a `with` block from a run's recording up to the first difference, and then ask the real model.

    `source` is a run, or a recording's file. `allow` names the tools and hosts that may be called for real, and
    `allow_write` paths. Anything else that the recording lacks, apart from reads, raises `ReplayDiverged`.
    """
    from spanbook.features.replay.sources import recording_of
    from spanbook.replay.playback.live.block import replay_block
    from spanbook.replay.playback.live.options import LiveOptions

    allowed, writable = ([each] if isinstance(each, str) else list(each) for each in (allow, allow_write))
    options = LiveOptions(
        model=model, system_prompt=system_prompt, from_call=from_call, allow=allowed, run_reads=run_reads
    )
    return replay_block(recording_of(source), options, writable)
