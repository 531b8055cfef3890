"""The part of a digest that only a coding agent's session has."""

from typing import TYPE_CHECKING

from msgspec import Struct

from spanbook.analysis.rows import RunRow
from spanbook.features.shared.excerpts import Excerpt, open_log_text
from spanbook.features.shared.lookup import Found
from spanbook.features.waste.finding import dearest_waste
from spanbook.ingest.coding_agents import AGENTS, WORK_FIGURES
from spanbook.model.values import as_count
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.shared.log_text import LogText

_LAST_CALLS = 3
_EXCERPTS_PER_FINDING = 3


class Files(Struct):
    """Counts of the files that the agent's own tools edited or read. What a shell command changes cannot be seen."""

    edited: int
    # Of those, the files on which the first attempt worked.
    first_edits_ok: int
    changed: int
    compactions: int
    # Read both before and after a compaction.
    read_again: int


class Coding(Struct):
    agent: str
    project: str | None
    files: Files | None
    # Whether its log could be read just now. If not, the lists below are empty.
    has_log: bool = False
    # The first request, and the last if there are several.
    requests: list[Excerpt] = []
    answer: str | None = None
    last_calls: list[Excerpt] = []
    changed_files: list[str] = []
    files_read_again: list[str] = []
    # What each finding is about, by its code.
    evidence: dict[str, list[Excerpt]] = {}


def describe_coding(found: Found, settings: Settings | None, log: "LogText | None") -> Coding | None:
    row = found.row
    if row.origin not in AGENTS:
        return None
    coding = Coding(row.origin, row.project, _files(row))
    if (text := log or open_log_text(row, settings)) is None:
        return coding
    coding.has_log, coding.requests, coding.answer = True, text.requests(), text.answer()
    coding.changed_files, coding.files_read_again = text.file_names()
    last = found.tables.rows(
        f"""SELECT span_id FROM calls WHERE {found.condition} AND kind = 'tool'
        ORDER BY start_ns DESC, span_id LIMIT {_LAST_CALLS}"""
    )
    coding.last_calls = [excerpt for (span_id,) in reversed(last) if (excerpt := text.excerpt(span_id))]
    for finding in row.findings:
        excerpts = text.faults() if finding.code == "unreadable_source" else map(text.excerpt, finding.spans)
        distinct: dict[str | None, Excerpt] = {}
        for excerpt in filter(None, excerpts):
            distinct.setdefault(excerpt.text, excerpt)
        if distinct:
            coding.evidence[finding.code] = list(distinct.values())[:_EXCERPTS_PER_FINDING]
    if (waste := dearest_waste(row)) and (excerpt := text.excerpt(waste.span)):
        coding.evidence["waste"] = [excerpt]
    return coding


def _files(row: RunRow) -> Files | None:
    counts = [count for name in WORK_FIGURES if (count := as_count(row.attributes.get(name))) is not None]
    return Files(*counts) if len(counts) == len(WORK_FIGURES) else None
