"""The operation that compares two runs."""

from typing import TYPE_CHECKING

from spanbook.features.shared.operation import Query
from spanbook.features.shared.parameters import Reference
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.diff import diffing
    from spanbook.storage.snapshot import Snapshot


class Diff(Query["diffing.Diff"], frozen=True):
    """Two runs aligned by path: the spans that were added, removed or changed, and how their texts differ."""

    command, rows = "diff", "spans"
    needs = "viewer"
    before: Reference
    after: Reference

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "diffing.Diff":
        from spanbook.features.diff.diffing import compare_sides, side

        return compare_sides(side(snapshot, self.before, settings), side(snapshot, self.after, settings))
