"""Keep each run's verdict in step with its scores, by replacing its summary and none of its other rows."""

from collections.abc import Mapping

from spanbook.analysis.rows import RunRow
from spanbook.analysis.verdicts import can_judge, judge
from spanbook.model.records import VERDICT_SCORE, Score
from spanbook.storage.parquet.manifest import Segment
from spanbook.storage.parquet.tables import ParquetSnapshot
from spanbook.storage.run_batch import by_run
from spanbook.storage.snapshot import one_of


def amend_verdicts(snapshot: ParquetSnapshot, stored: Mapping[str, list[Score]], new: list[Score]) -> set[str]:
    """Replace each summary whose verdict the new scores change.

    Returns the runs that must be analysed again instead, since their summaries cannot tell.
    """
    verdicts = by_run(score for score in new if score.name == VERDICT_SCORE)
    chosen, undecided = one_of("run", verdicts), set()
    for segment in snapshot.segments_with("traces", chosen) if verdicts else ():
        changed = []
        for row in snapshot.as_stored([segment]).structs("traces", f"spans > 0 AND {chosen}"):
            if not can_judge(row, verdicts[row.run]):
                undecided.add(row.run)
                continue
            before = row.verdict
            judge(row, [*stored[row.run], *verdicts[row.run]])
            if row.verdict != before:
                changed.append(row)
        if changed:
            _amend(snapshot, segment, changed)
    return undecided


def _amend(snapshot: ParquetSnapshot, segment: Segment, rows: list[RunRow]) -> None:
    earlier = snapshot.within([segment.amendment]).structs("traces", "true") if segment.amendment else ()
    summaries = {row.run: row for row in [*earlier, *rows]}
    segment.amended = sorted(summaries)
    segment.amendment = snapshot.write_rows({"runs": [summaries[run] for run in segment.amended]}, beside=segment.name)
    segment.amendments += 1
