"""The recorded conversations of the test's store."""

from spanbook.analysis.conversation import read_conversation
from spanbook.content.files import whole_content
from spanbook.features.shared.lookup import find_run
from spanbook.features.shared.stored_run import analysed
from spanbook.settings import load_settings
from spanbook.storage.store import Store


def conversations():
    """Each run's row and conversation, oldest first."""
    with Store(load_settings()).read() as snapshot:
        for (run,) in snapshot.rows("SELECT run FROM runs ORDER BY start_ns"):
            found = find_run(snapshot, run)
            logs = snapshot.structs("logs", found.condition)
            content = whole_content(snapshot.content.lines(snapshot.content.content_path(run)))
            yield found.row, read_conversation(analysed(found), logs, content)
