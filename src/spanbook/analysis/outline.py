"""What is left of a run's spans once they are deleted: enough to know each again, and to place a late one."""

from msgspec import Struct

from spanbook.model.records import Span


class Mark(Struct, array_like=True, gc=False):
    span_id: str
    parent_id: str | None
    remote_parent: bool
    kind: str
    scope: str
    revision: int
    ended: bool

    @property
    def stage(self) -> tuple[int, bool]:
        return self.revision, self.ended


class Outline(Struct, gc=False):
    run: str
    marks: list[Mark]


def mark_of(span: Span) -> Mark:
    return Mark(
        span.span_id, span.parent_id, span.remote_parent, span.kind, span.scope, span.revision, span.end_ns is not None
    )


def is_all_there(outline: Outline, spans: list[Span]) -> bool:
    """Whether every deleted span has been sent again, so that the run is whole once more."""
    stages = {span.span_id: mark_of(span).stage for span in spans}
    return all(stages.get(mark.span_id, (-1, False)) >= mark.stage for mark in outline.marks)
