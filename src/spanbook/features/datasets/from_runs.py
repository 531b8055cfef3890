"""Make cases of stored runs."""

from collections.abc import Iterator
from itertools import dropwhile, takewhile
from typing import Any

import msgspec

from spanbook.analysis.message_logs import recorded
from spanbook.analysis.rows import RunRow
from spanbook.errors import SpanbookError
from spanbook.features.conversations.reading import RunText, read_runs
from spanbook.features.datasets.editing import DatasetChange, next_version
from spanbook.features.shared import formatting
from spanbook.features.shared.content_reads import note_reads
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.missing_text import why_no_text
from spanbook.model import attrs
from spanbook.model.batches import batched_by_size
from spanbook.model.cases import Case, input_hash
from spanbook.model.messages import Message, unchained
from spanbook.model.wording import counted
from spanbook.privacy.scrub import has_marker
from spanbook.settings import Settings
from spanbook.storage.control.datasets import Draft, Owner
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.store import Store

# The text of about this many spans is in memory at once. Smaller batches would each scan the same segment again.
_BATCH_SPANS = 5000


def matching_runs(
    snapshot: Snapshot, settings: Settings, where: RunFilter, mode: str | None, limit: int
) -> tuple[list[RunRow], int]:
    """Return the newest runs that match, oldest first, and how many match in all."""
    condition, parameters = where.metrics_sql()
    if mode is not None:
        from spanbook.features.triage.modes import runs_of_mode

        condition, parameters = one_of("run", runs_of_mode(snapshot, where, settings, mode)), {}
    [(total,)] = snapshot.rows(f"SELECT count(*) FROM runs WHERE {condition}", parameters)
    if not total:
        raise SpanbookError("no run matches, experiments aside; try the same filters with `spanbook runs`")
    newest = snapshot.structs("runs", f"{condition} ORDER BY start_ns DESC, run LIMIT {limit}", parameters)
    return sorted(newest, key=lambda row: (row.start_ns, row.run)), total


def add_runs(store: Store, snapshot: Snapshot, name: str, rows: list[RunRow], expected: Any) -> DatasetChange:
    """Add a case for each run. Without `expected`, a run that passed gives its own answer, and any other none."""
    made = list(_cases_of(snapshot, store.settings, rows, expected))
    with_text = {row.run for row, _ in made}
    lacking = [row for row in rows if row.run not in with_text]
    why = lacking and why_no_text(snapshot, lacking[0])
    if not made:
        raise SpanbookError(f"a case needs its run's input, which is missing since {why}")
    note_reads(snapshot, with_text)
    with next_version(store, name) as (draft, result):
        for row, case in made:
            if _assign_id(draft, case, row, is_expected_given=expected is not None):
                draft.put(case, Owner(row.user, row.session))
            else:
                result.unchanged += 1
    if lacking:
        result.notes.append(f"Left out {counted(len(lacking), 'run')} without an input, the first since {why}.")
    if altered := sum(has_marker(msgspec.json.encode(case.input).decode()) for _, case in made):
        result.notes.append(
            f"In {counted(altered, 'input')}, a mark in brackets stands for private text or for a part over the size "
            "limit. If the task needs it, put in a made-up value with `spanbook dataset edit`."
        )
    return result


def _cases_of(
    snapshot: Snapshot, settings: Settings, rows: list[RunRow], expected: Any
) -> Iterator[tuple[RunRow, Case]]:
    for batch in batched_by_size(rows, lambda row: row.spans, _BATCH_SPANS):
        for text in read_runs(snapshot, batch, settings):
            if (asked := whole_input(text)) is not None:
                row = text.row
                own_answer = text.conversation.answer if row.verdict == "pass" else None
                metadata = {"run": row.run} | ({"slice": row.slice} if row.slice else {})
                yield row, Case("", asked, own_answer if expected is None else expected, metadata)


def _assign_id(draft: Draft, case: Case, row: RunRow, *, is_expected_given: bool) -> bool:
    """Name a case by its run's scenario, or else by its input. False if the data set has it already."""
    own = input_hash(case.input)
    possible_ids = [row.scenario, f"{row.scenario}-{own[:8]}"] if row.scenario else [own]
    for case_id in possible_ids:
        case.id = case_id
        if (other := draft.get(case.id)) is None:
            return True
        if other.run == row.run or other.input == case.input:
            is_corrected = is_expected_given and other.expected != case.expected
            case.input, case.metadata = other.input, other.metadata
            return is_corrected
    case.id = short_id(row.run)
    return draft.get(case.id) is None


def whole_input(text: RunText) -> Any:
    """Return what a run was asked: its stated request, or its one question, or the messages up to its last question."""
    if (stated := recorded(text.run.outcome.head.attributes, text.content).get(attrs.REQUEST)) is not None:
        return unchained(stated)
    said = _first_conversation(text)
    while said and said[-1].role != "user":
        said.pop()
    if len(said) < 2:
        return said[0].text if said else None
    return [each for number, message in enumerate(said) for each in _chat_messages(message, number)]


def _first_conversation(text: RunText) -> list[Message]:
    """Leave out the program's own work: tools that it called first, and all from a prompt that starts afresh."""
    said = [each for each in text.conversation.messages if not each.depth and each.role != "system"]
    said = list(dropwhile(lambda each: each.role == "tool" and not each.is_history, said))
    calls = {call.span.span_id: call for call in text.run.calls if call.kind == "llm"}
    spoken = list(dict.fromkeys(each.span for each in said if each.span in calls))
    afresh = {span for span in spoken[1:] if calls[span].attributes.get(attrs.PROMPT_OPENS)}
    return list(takewhile(lambda each: each.span not in afresh, said))


def _chat_messages(message: Message, number: int) -> list[dict[str, Any]]:
    """Write a message in OpenAI's chat format, where a tool's call and its result are two."""
    if message.role != "tool":
        return [{"role": message.role, "content": message.text}] if message.text else []
    call_id, written = message.call_id or f"call_{number}", formatting.value(message.arguments or {})
    call = {"id": call_id, "type": "function", "function": {"name": message.tool, "arguments": written}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": message.text or ""},
    ]
