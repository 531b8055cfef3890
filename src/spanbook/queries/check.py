"""The integrity of one run or of the whole store."""

from msgspec import Struct

from spanbook.analysis.rows import RunRow
from spanbook.errors import SpanbookError
from spanbook.queries.lookup import find_run, no_runs_message
from spanbook.store.snapshot import Snapshot

# Each guess is a query, so only the first few strays get one.
_MAX_GUESSES = 50


class ProblemEntry(Struct):
    code: str
    run: str
    span: str | None
    detail: str
    offset_ms: float | None = None
    # For a stray root: the run that it probably belongs to.
    probable_run: str | None = None


class CheckResult(Struct):
    ok: bool
    problems: list[ProblemEntry]
    traces: int
    # Those not over yet, in which a missing parent does not count.
    running: int
    # For the whole store: records that writers could not write, and journal lines that could not be read.
    lost_records: int
    damaged_records: int


def check_run(snapshot: Snapshot, reference: str) -> CheckResult:
    row = find_run(snapshot, reference).row
    problems = _entries(snapshot, [row])
    return CheckResult(not problems, problems, 1, int(row.stop_reason == "running"), 0, 0)


def check_store(snapshot: Snapshot) -> CheckResult:
    counts = "SELECT count(*), count(*) FILTER (stop_reason = 'running') FROM traces WHERE spans > 0"
    [(traces, running)] = snapshot.rows(counts)
    if not traces:
        raise SpanbookError(f"nothing to check: {no_runs_message(snapshot)}")
    broken = "list_has_any(codes, ['broken_trace', 'unreadable_source']) ORDER BY start_ns DESC, run"
    problems = _entries(snapshot, list(snapshot.structs("traces", broken)))
    manifest = snapshot.manifest
    return CheckResult(not problems, problems, traces, running, manifest.lost, manifest.damaged)


def probable_run(snapshot: Snapshot, stray: RunRow) -> str | None:
    """The run of the same service that was going when the stray began, if there was exactly one."""
    matches = snapshot.rows(
        """SELECT run FROM runs
        WHERE start_ns <= $start AND start_ns + duration_ns >= $start AND run != $run
            AND service IS NOT DISTINCT FROM $service AND ($session IS NULL OR session = $session)
            AND NOT contains(problems::VARCHAR, '"stray_root"')
        LIMIT 2""",
        {"start": stray.start_ns, "run": stray.run, "service": stray.service, "session": stray.session},
    )
    return str(matches[0][0]) if len(matches) == 1 else None


def _entries(snapshot: Snapshot, rows: list[RunRow]) -> list[ProblemEntry]:
    entries = []
    guesses = 0
    for row in rows:
        for problem in row.problems:
            entries.append(
                entry := ProblemEntry(problem.code, row.run, problem.span, problem.detail, problem.offset_ms)
            )
            if problem.code == "stray_root" and (guesses := guesses + 1) <= _MAX_GUESSES:
                entry.probable_run = probable_run(snapshot, row)
        entries += [
            ProblemEntry(finding.code, row.run, next(iter(finding.spans), None), finding.fact)
            for finding in row.findings
            if finding.code == "unreadable_source"
        ]
    return entries
