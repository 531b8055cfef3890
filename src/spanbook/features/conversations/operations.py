"""The operation that reads a conversation."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.operation import Query
from spanbook.features.shared.parameters import Limit, Offset, Reference
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.conversations import transcript
    from spanbook.storage.snapshot import Snapshot


class Transcript(Query["transcript.Transcript"], frozen=True):
    """What was said in a run or a session, oldest first: the user, the model, and each tool's arguments and result."""

    command, rows = "transcript", "messages"
    needs = "reader"
    run: Reference = "last"
    session: Annotated[str, Meta(min_length=1, description="a session's id, in place of a run")] | None = None
    limit: Limit | None = None
    offset: Offset = 0

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "transcript.Transcript":
        from spanbook.features.conversations.transcript import read_transcript, runs_of, window

        whole = read_transcript(snapshot, runs_of(snapshot, self.run, self.session), settings, self.session)
        return window(snapshot, whole, self.offset, self.limit or whole.total)
