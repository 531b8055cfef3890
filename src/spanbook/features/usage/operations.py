"""The operation that adds up tokens and cost."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.analysis.fields import LABELS
from spanbook.features.shared.parameters import FilteredByAnything, GroupSort, Texts, field_names
from spanbook.features.shared.periods import PERIODS
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.usage import usage
    from spanbook.storage.snapshot import Snapshot
    from spanbook.storage.store import Store

# An exact bill is worth a few seconds, which is what analysing this many spans takes.
_MOST_SPANS_WAITED_FOR = 100_000

_GroupBy = Annotated[Texts, Meta(description="group by hour, block (5 hours), day, week, month, fields or attributes")]


class Usage(FilteredByAnything["usage.UsageReport"], frozen=True):
    """Tokens and cost, counted when each call was made."""

    command, rows = "usage", "groups"
    needs = "viewer"
    by: _GroupBy = "day"
    sort: GroupSort | None = None

    def apply(self, store: "Store") -> "usage.UsageReport":
        """First count the runs that are behind. A server calls `answer`, and leaves that to its collector."""
        with store.read() as snapshot:
            return self.answer(snapshot.caught_up(most_spans=_MOST_SPANS_WAITED_FOR), store.settings)

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "usage.UsageReport":
        from spanbook.features.usage.usage import usage

        return usage(snapshot, usage_fields(self.by), self.run_filter(snapshot, settings), self.zone(), self.sort)


def usage_fields(by: Texts) -> list[str]:
    """List the names to group by. A field may be written in any case, but an attribute may not."""
    return list(
        dict.fromkeys(
            name.lower() if name.lower() in (*LABELS, *PERIODS, "block") else name for name in field_names(by)
        )
    )
