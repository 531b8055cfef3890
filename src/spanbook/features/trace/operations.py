"""The operations that show a run's spans."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.operation import Query
from spanbook.features.shared.parameters import Reference
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.trace import show, waterfall
    from spanbook.storage.snapshot import Snapshot


class Show(Query["show.TreeView"], frozen=True):
    """A run's spans, depth first, each with its id, time, status and cost."""

    command, rows = "show", "spans"
    needs = "viewer"
    run: Reference = "last"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "show.TreeView":
        from spanbook.features.trace.show import inspect

        return inspect(snapshot, self.run, settings).tree()


class Waterfall(Query["waterfall.Waterfall"], frozen=True):
    """Give a run's spans for drawing, with the path to each failure, the repeats and the model calls."""

    command = "waterfall"
    needs = "viewer"
    run: Reference = "last"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "waterfall.Waterfall":
        from spanbook.features.trace.show import inspect
        from spanbook.features.trace.waterfall import waterfall

        return waterfall(inspect(snapshot, self.run, settings))


class Span(Query["show.SpanView"], frozen=True):
    """Show one span in full: its attributes, its events and any content that was recorded."""

    command = "span"
    needs = "viewer"
    run: Reference
    span: Annotated[str, Meta(min_length=1, description="a span id, or a unique prefix of one")]

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "show.SpanView":
        from spanbook.features.trace.show import inspect

        return inspect(snapshot, self.run, settings).span(self.span, snapshot)
