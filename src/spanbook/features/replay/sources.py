"""Find the recording that a program asks to replay in its own process."""

import os

from spanbook.content.recording import Recording, read_portable
from spanbook.sdk import process
from spanbook.settings import load_settings


def recording_of(source: str | os.PathLike[str] | Recording) -> Recording:
    """Read a recording's file, or else load a run's from the server or the store that the settings name."""
    if isinstance(source, Recording):
        return source
    if not isinstance(source, str) or os.path.isfile(source):
        return read_portable(os.fspath(source))
    # Imported late, since a file needs no store.
    from spanbook.features.replay.download import download_recording
    from spanbook.features.replay.recordings import load_recording
    from spanbook.features.shared.remote import Remote
    from spanbook.storage.store import Store

    settings = process.active.settings if process.active else load_settings()
    if settings.remote is not None:
        return download_recording(Remote(settings), source)
    store = Store(settings)
    store.make_current(Store.refresh)
    with store.read() as snapshot:
        return load_recording(snapshot, store.settings, source)
