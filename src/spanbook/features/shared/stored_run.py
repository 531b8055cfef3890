"""A stored run, analysed again from its spans."""

from spanbook.analysis.run import Run
from spanbook.features.shared.detail import require_spans
from spanbook.features.shared.lookup import Found
from spanbook.model.records import END_OF_TIME_NS


def analysed(found: Found) -> Run:
    row = found.row
    require_spans(row)
    # As of a time that gives the stored stop reason again.
    as_of = row.start_ns if row.stop_reason == "running" else END_OF_TIME_NS
    return Run(row.run, found.tables.structs("spans", found.condition), (), as_of)
