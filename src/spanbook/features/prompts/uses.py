"""Read which runs used which system prompt, and the texts of those prompts."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from spanbook.analysis.rows import Spend
from spanbook.features.shared.filters import RunFilter
from spanbook.model import attrs
from spanbook.model.messages import read_messages, unchained
from spanbook.model.values import as_structure
from spanbook.privacy.keys import is_fingerprint
from spanbook.storage.snapshot import Snapshot

# These bound the memory and the time. Only the latest runs and texts are read.
MOST_RUNS = 100_000
_MOST_TEXT_CHARACTERS = 4_000_000
_MOST_TEXTS = 2000

_COLUMNS = "run, name, service, release, start_ns, verdict, ended, duration_ns, metered_calls, billable_calls"
Row = dict[str, Any]


class Use(Struct, gc=False):
    """One run's use of one prompt."""

    run: Row
    fingerprint: str
    # Of its first model call.
    start_ns: int
    # With the tools' definitions.
    bytes: int | None


def read_runs(snapshot: Snapshot, run_filter: RunFilter) -> list[Row]:
    """Read the latest runs that called a model, the latest first."""
    condition, parameters = run_filter.sql()
    return snapshot.dicts(
        f"""SELECT {_COLUMNS}, {", ".join(Spend.__struct_fields__)} FROM runs
        WHERE llm_calls > 0 AND ({condition}) AND {run_filter.measured_sql()}
        ORDER BY start_ns DESC, run LIMIT {MOST_RUNS}""",
        parameters,
    )


def read_uses(snapshot: Snapshot, run_filter: RunFilter, runs: list[Row]) -> list[Use]:
    """Read the uses of prompts by these runs, in the order in which they happened."""
    if not runs:
        return []
    condition, parameters = run_filter.sql()
    found = snapshot.rows(
        f"""SELECT run, fingerprint, min(start_ns), max(size) FROM (
            SELECT run, start_ns, json_extract_string(attributes, '$."{attrs.SYSTEM_INSTRUCTIONS}"') AS fingerprint,
                json_extract_string(attributes, '$."{attrs.SYSTEM_BYTES}"') AS size
            FROM spans WHERE kind = 'llm' AND run IN (SELECT run FROM runs WHERE start_ns >= $oldest AND ({condition}))
        ) WHERE fingerprint IS NOT NULL GROUP BY run, fingerprint""",
        parameters | {"oldest": runs[-1]["start_ns"]},
    )
    by_id = {row["run"]: row for row in runs}
    uses = [
        Use(by_id[run], fingerprint, start_ns, int(size) if size and size.isdecimal() else None)
        for run, fingerprint, start_ns, size in found
        if run in by_id and is_fingerprint(fingerprint)
    ]
    return sorted(uses, key=lambda use: (use.start_ns, use.run["run"], use.fingerprint))


def read_texts(snapshot: Snapshot, uses: list[Use]) -> tuple[dict[str, str], dict[str, str], bool]:
    """Return the texts by fingerprint, the run that each was read from, and whether that is all that were kept."""
    texts: dict[str, str] = {}
    sources: dict[str, str] = {}
    if not snapshot.content.has_any():
        return texts, sources, True
    runs = defaultdict(list)
    for use in reversed(uses):
        runs[use.fingerprint].append(use.run["run"])
    characters = 0
    # The most used first: a prompt that differs in every run must not crowd the others out.
    for number, fingerprint in enumerate(sorted(runs, key=lambda each: -len(runs[each]))):
        if number >= _MOST_TEXTS or characters > _MOST_TEXT_CHARACTERS:
            return texts, sources, False
        # Text may have been kept for only some of the runs.
        for run in runs[fingerprint][:: len(runs[fingerprint]) // 10 + 1]:
            if (content := snapshot.content.read(run, {fingerprint}).get(fingerprint)) is not None:
                messages = read_messages({"role": "system", "content": as_structure(unchained(content))})
                texts[fingerprint], sources[fingerprint] = "\n\n".join(each.text or "" for each in messages), run
                characters += len(texts[fingerprint])
                break
    return texts, sources, True
