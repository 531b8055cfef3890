"""A run's recording over HTTP, for a replay on another machine."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spanbook.features.shared.operation import Query
from spanbook.features.shared.parameters import Reference
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.content.recording import Recording
    from spanbook.features.shared.remote import Remote
    from spanbook.storage.snapshot import Snapshot


class DownloadRecording(Query[bytes], frozen=True):
    """A run's recording, as a portable file. It is a route alone, since only a replay can use the answer."""

    command = "recording"
    needs = "reader"
    has_body = True
    run: Reference = "last"
    # The command that is to be replayed.
    to_replay: tuple[str, ...] = ()

    def answer(self, snapshot: "Snapshot", settings: Settings) -> bytes:
        from spanbook.features.replay.recordings import export_recording

        export_recording(snapshot, settings, self.run, file := io.BytesIO(), self.to_replay)
        return file.getvalue()


def download_recording(remote: "Remote", run: str, command: Sequence[str] = ()) -> "Recording":
    from spanbook.content.recording import parse_portable

    lines = remote.post("/api/recording", {"run": run, "to_replay": command}).splitlines()
    return parse_portable([line.decode(errors="replace") for line in lines], f"the recording from {remote.url}")
