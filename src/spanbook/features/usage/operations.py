"""The operation that adds up tokens and cost."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.parameters import (
    Filtered,
    Texts,
    about,
    field_names,
)
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.usage import usage
    from spanbook.storage.snapshot import Snapshot


class Usage(Filtered["usage.UsageReport"], frozen=True):
    """Tokens and cost, counted when each call was made."""

    command, rows = "usage", "groups"
    by: Annotated[Texts, Meta(description="group by hour, day, week, month, model, project, agent or session")] = "day"
    session: Annotated[str, about("session")] | None = None
    user: Annotated[str, about("user")] | None = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "usage.UsageReport":
        from spanbook.features.usage.usage import usage

        return usage(snapshot, usage_fields(self.by), self.run_filter(settings), self.zone())


def usage_fields(by: Texts) -> list[str]:
    return list(dict.fromkeys(name.lower() for name in field_names(by)))
