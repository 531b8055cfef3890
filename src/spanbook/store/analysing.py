"""Analysis that cannot fail. A fold is tried until it succeeds, so one run's fault would stop the whole store."""

from collections.abc import Sequence

from msgspec import structs

from spanbook.analysis.merge import merge_spans
from spanbook.analysis.rows import CallRow, RunRow
from spanbook.analysis.run import Run
from spanbook.analysis.sampling import note_sampling
from spanbook.analysis.summary import call_row, summarise
from spanbook.metering.pricer import Pricer
from spanbook.model.records import UNREADABLE_SCORE, Score, Span


def examine(run_id: str, spans: Sequence[Span], scores: Sequence[Score], now_ns: int) -> Run:
    try:
        return Run(run_id, spans, scores, now_ns)
    except Exception as error:
        return _by_shape_alone(run_id, spans, now_ns, error)


def table_rows(run: Run, pricer: Pricer) -> tuple[RunRow, list[CallRow]]:
    try:
        return _rows(run, pricer)
    except Exception as error:
        return _rows(_by_shape_alone(run.id, run.tree.spans, run.now_ns, error), pricer)


def _rows(run: Run, pricer: Pricer) -> tuple[RunRow, list[CallRow]]:
    calls = [call_row(run, call) for call in run.calls]
    summary = summarise(run, pricer, calls)
    note_sampling(summary, run)
    return summary, calls


def _by_shape_alone(run_id: str, spans: Sequence[Span], now_ns: int, error: Exception) -> Run:
    """Without attributes and events, which are the only part of a span that can hold anything."""
    bare = [structs.replace(span, attributes={}, events=(), resource={}) for span in merge_spans(spans)]
    why = f"Spanbook failed on its attributes with {type(error).__name__}; its spans are stored whole"
    return Run(run_id, bare, [Score(run_id, UNREADABLE_SCORE, 0, label=why)], now_ns)
