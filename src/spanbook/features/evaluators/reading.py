"""Find the stored runs that an evaluator has yet to see, and read them as subjects."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import UNSET

from spanbook.analysis.gaps import UNTRACED_REQUESTS, UNTRACED_TOOLS
from spanbook.analysis.rows import RunRow
from spanbook.features.conversations.reading import read_runs
from spanbook.features.evaluators.subject import Evaluator, Subject
from spanbook.features.shared.content_reads import note_reads
from spanbook.features.shared.filters import parse_filter
from spanbook.features.shared.labels import Condition
from spanbook.settings import Settings
from spanbook.storage.schema import literal
from spanbook.storage.snapshot import Snapshot, one_of

FINISHED = "stop_reason != 'running' AND NOT behind"
TEXT_FIELDS = frozenset({"input", "output", "messages"})
# What `privacy = minimal` leaves of any tool's name.
_UNNAMED_TOOL = "tool"

_EVALUATED = "SELECT run, json_extract_string(evaluation, '$.spans') FROM {view} WHERE name = $evaluator"


def finished_runs(snapshot: Snapshot, where: Condition) -> dict[str, int]:
    """List the runs that match and are over, the newest first, with how many spans each has."""
    condition, parameters = where
    query = f"SELECT run, spans FROM runs WHERE {FINISHED} AND {condition} ORDER BY start_ns DESC, run"
    return dict(snapshot.rows(query, parameters))


def own_runs(snapshot: Snapshot, settings: Settings, evaluator: Evaluator, condition: str = "true") -> dict[str, int]:
    """List the finished runs that match the evaluator's `where` and a condition."""
    own, parameters = parse_filter({}, snapshot, settings, None, evaluator.where).sql()
    return finished_runs(snapshot, (f"{condition} AND {own}", parameters))


def scored_runs(snapshot: Snapshot, evaluator: Evaluator) -> set[tuple[str, int]]:
    """Find the runs that have a score from this version, each with the spans that it had then."""
    query = f"{_EVALUATED.format(view='scores')} AND json_extract_string(evaluation, '$.version') = $version"
    found = snapshot.rows(query, {"evaluator": evaluator.name, "version": evaluator.version})
    return {(run, int(spans or 0)) for run, spans in found}


def tried_runs(snapshot: Snapshot, evaluator: Evaluator) -> set[tuple[str, int]]:
    """Find the runs on which any version was tried, whatever came of it, each with the spans that it had then."""
    query = f"{_EVALUATED.format(view='annotations')} AND run IN (SELECT run FROM runs)"
    return {(run, int(spans or 0)) for run, spans in snapshot.rows(query, {"evaluator": evaluator.name})}


def untried(evaluator: Evaluator, condition: str) -> str:
    """Narrow a condition to the runs on which no version was tried since they last grew."""
    tried = f"""SELECT run FROM (SELECT run, spans FROM runs WHERE {condition}) AS stored
        JOIN (SELECT run, evaluation FROM annotations WHERE name = {literal(evaluator.name)}) AS scored USING (run)
        WHERE spans = json_extract_string(evaluation, '$.spans')::DOUBLE"""
    return f"{condition} AND run NOT IN ({tried})"


def read_subjects(
    snapshot: Snapshot, settings: Settings, run_ids: list[str], needs: Collection[str]
) -> list[tuple[RunRow, Subject]]:
    """Read those of the runs that are still stored, with no more of each than is needed."""
    stored = {row.run: row for row in snapshot.structs("runs", one_of("run", run_ids))}
    rows = [stored[run] for run in run_ids if run in stored]
    subjects = {row.run: Subject(run=row) for row in rows}
    if "tools" in needs:
        called = _tools_by_run(snapshot, run_ids)
        for row in rows:
            subject = subjects[row.run]
            subject.tools, subject.may_lack_tools = called[row.run], _may_lack_tools(row, called[row.run])
    if not TEXT_FIELDS.isdisjoint(needs):
        for text in read_runs(snapshot, rows, settings):
            subject, said = subjects[text.row.run], text.conversation
            subject.input, subject.output = said.request or UNSET, said.answer or UNSET
            subject.messages = said.messages
        note_reads(snapshot, [run for run, subject in subjects.items() if subject.messages is not UNSET])
    return [(row, subjects[row.run]) for row in rows]


def _tools_by_run(snapshot: Snapshot, run_ids: list[str]) -> dict[str, list[str]]:
    called = defaultdict(list)
    query = f"SELECT run, name FROM claims WHERE kind != 'llm' AND {one_of('run', run_ids)} ORDER BY start_ns, span_id"
    for run, name in snapshot.rows(query):
        called[run].append(name)
    return called


def _may_lack_tools(row: RunRow, called: list[str]) -> bool:
    is_untraced = (UNTRACED_TOOLS in row.unchecked and not called) or UNTRACED_REQUESTS in row.unchecked
    return bool(row.gaps or row.dropped or is_untraced or _UNNAMED_TOOL in called)
