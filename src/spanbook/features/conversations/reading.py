"""Read stored runs' text: their recorded content, or a coding agent's own log. The caller notes the read."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.conversation import Conversation, read_conversation
from spanbook.analysis.rows import RunRow
from spanbook.features.shared.detail import has_spans
from spanbook.features.shared.excerpts import open_log_text
from spanbook.features.shared.stored_run import analysed_spans, sharing_values
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot, one_of

if TYPE_CHECKING:
    from spanbook.features.shared.log_text import LogText


class RunText(Struct):
    row: RunRow
    run: CallTree
    # By fingerprint.
    content: dict[str, Any]
    conversation: Conversation


def read_runs(
    snapshot: Snapshot, rows: Sequence[RunRow], settings: Settings | None, log: "LogText | None" = None
) -> Iterator[RunText]:
    """Yield the text of those of the runs that have any message, in the order given.

    With `settings`, a coding session's text is read from the agent's log. For a single run, `log` spares that.
    """
    contents = snapshot.content.read_runs([row.run for row in rows])
    stored_spans = _by_run(sharing_values(_records(snapshot.holding_runs(contents), "spans", contents)))
    stored_logs = _by_run(_records(snapshot, "logs", contents))
    for row in filter(has_spans, rows):
        stored = stored_spans.pop(row.run, []), stored_logs[row.run], contents.get(row.run, {})
        spans, logs, content = text.as_recorded() if (text := log or open_log_text(row, settings)) else stored
        if not spans:
            continue
        run = analysed_spans(row, spans)
        if (conversation := read_conversation(run, logs, content)).messages:
            yield RunText(row, run, content, conversation)


def _records(snapshot: Snapshot, view: str, run_ids: Collection[str]) -> Iterable[Any]:
    return snapshot.structs(view, one_of("run", run_ids)) if run_ids else ()


def _by_run(records: Iterable[Any]) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for each in records:
        found[each.run].append(each)
    return found
