"""About one run, or two."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.operation import Change, Question
from spanbook.features.shared.parameters import SCORE_NAME, SCORE_VALUE, Reference
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.questions import results
    from spanbook.storage.snapshot import Snapshot
    from spanbook.storage.store import Store


class Digest(Question["results.Digest"], frozen=True):
    """What went wrong in a run, with the spans that show it; what could not be checked; where time and money went."""

    command, rows = "digest", "findings"
    run: Reference = "last"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.Digest":
        from spanbook.features.digest.digest import digest

        return digest(snapshot, self.run, settings=settings)


class Show(Question["results.TreeView"], frozen=True):
    """A run's spans, depth first, each with its id, time, status and cost."""

    command, rows = "show", "spans"
    run: Reference = "last"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.TreeView":
        from spanbook.features.trace.show import show_run

        return show_run(snapshot, self.run, settings)


class Waterfall(Question["results.Waterfall"], frozen=True):
    """A run's spans with what a drawing needs: the way down to each failure, the repeats and the model calls."""

    command = "waterfall"
    run: Reference = "last"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.Waterfall":
        from spanbook.features.shared.lookup import find_run
        from spanbook.features.trace.show import Inspection
        from spanbook.features.trace.waterfall import waterfall

        return waterfall(Inspection(find_run(snapshot, self.run), settings))


class Span(Question["results.SpanView"], frozen=True):
    """One span in full: its attributes, its events and any content that was recorded."""

    command = "span"
    run: Reference
    span: Annotated[str, Meta(min_length=1, description="A span id, or a unique prefix of one")]

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.SpanView":
        from spanbook.features.trace.show import show_span

        return show_span(snapshot, self.run, self.span, settings)


class Check(Question["results.CheckResult"], frozen=True):
    """The integrity of one run or, by default, of the whole store."""

    command, rows = "check", "problems"
    run: Reference | None = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.CheckResult":
        from spanbook.features.integrity.check import check_run, check_store

        return check_store(snapshot) if self.run is None else check_run(snapshot, self.run)


class Replay(Question["results.Walk"], frozen=True):
    """A walk through a run's recorded decisions and results. It runs no code."""

    command, rows = "replay", "steps"
    run: Reference = "last"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.Walk":
        from spanbook.features.replay.walking import walk

        return walk(snapshot, settings, self.run)


class Diff(Question["results.Diff"], frozen=True):
    """Two runs aligned by path: the spans that were added, removed or changed."""

    command, rows = "diff", "spans"
    before: Reference
    after: Reference

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.Diff":
        from spanbook.features.diff.diffing import compare_sides, side

        return compare_sides(side(snapshot, self.before), side(snapshot, self.after))


class Score(Change["results.Scored"], frozen=True):
    """Attach a verdict, score or feedback to a run. The latest of each name counts."""

    command = "score"
    run: Reference
    name: Annotated[str, Meta(description=SCORE_NAME)]
    value: Annotated[bool | int | float | str, Meta(description=SCORE_VALUE)]

    def apply(self, store: "Store") -> "results.Scored":
        from spanbook.features.scores.scoring import add_score

        return add_score(store, self.run, self.name, self.value)
