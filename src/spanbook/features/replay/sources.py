"""Find the recording that a program asks to replay in its own process."""

import os

from spanbook.content.recording import Recording, read_portable
from spanbook.sdk import process
from spanbook.settings import load_settings


def recording_of(source: str | os.PathLike[str] | Recording) -> Recording:
    """Read a recording's file, or else load a run's from the store that this process records to."""
    if isinstance(source, Recording):
        return source
    if not isinstance(source, str) or os.path.isfile(source):
        return read_portable(os.fspath(source))
    # Imported late, since a file needs no store.
    from spanbook.features.replay.recordings import load_recording
    from spanbook.storage.store import Store

    store = Store(process.active.settings if process.active else load_settings())
    store.make_current(Store.refresh)
    with store.read() as snapshot:
        return load_recording(snapshot, store.settings, source)
