"""How long the analysis of a growing run may wait, since it costs as much as all the run's spans."""

from spanbook.model import attrs
from spanbook.model.records import AGENT_KINDS, MILLISECOND, Span

# Runs up to this size are kept current.
SMALL_RUN = 2000
# A larger one waits this long for each of its spans, or until it ends.
WAIT_NS_PER_SPAN = MILLISECOND


def ends_run(span: Span) -> bool:
    is_root = span.parent_id is None or (span.remote_parent and span.kind in AGENT_KINDS)
    return is_root and span.end_ns is not None and span.attributes.get(attrs.STOP_REASON) != "running"
