"""What a run's spans say about the sampling that they have been through."""

from spanbook.analysis.rows import RunRow
from spanbook.analysis.run import Run
from spanbook.model import attrs
from spanbook.model.values import as_flag, as_number


def note_sampling(row: RunRow, run: Run) -> None:
    marks = run.outcome.head.attributes
    if attrs.SAMPLED_OUT in marks and as_flag(marks[attrs.SAMPLED_OUT]):
        row.detail = "bare"
    if attrs.SAMPLE_WEIGHT in marks:
        # A run shows if any of its senders keeps it, so the one that keeps most decides its weight.
        weights = (as_number(span.attributes.get(attrs.SAMPLE_WEIGHT)) or 1 for span in run.tree.spans)
        row.weight = min(max(1, min(weights)), 2**56)
