"""The operation that adds up tokens and cost."""

from typing import TYPE_CHECKING

from spanbook.analysis.fields import LABELS
from spanbook.features.shared.parameters import FilteredByAnything, GroupBy, GroupSort, Texts, field_names
from spanbook.features.shared.periods import PERIODS
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.usage import usage
    from spanbook.storage.snapshot import Snapshot


class Usage(FilteredByAnything["usage.UsageReport"], frozen=True):
    """Tokens and cost, counted when each call was made."""

    command, rows = "usage", "groups"
    by: GroupBy = "day"
    sort: GroupSort | None = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "usage.UsageReport":
        from spanbook.features.usage.usage import usage

        return usage(snapshot, usage_fields(self.by), self.run_filter(settings), self.zone(), self.sort)


def usage_fields(by: Texts) -> list[str]:
    """List the names to group by. A field may be written in any case, but an attribute may not."""
    return list(
        dict.fromkeys(name.lower() if name.lower() in (*LABELS, *PERIODS) else name for name in field_names(by))
    )
