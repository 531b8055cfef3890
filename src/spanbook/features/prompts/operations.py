"""The operation that lists the system prompts."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.parameters import FilteredByWork, Limit
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.prompts import history
    from spanbook.storage.snapshot import Snapshot


class Prompts(FilteredByWork["history.PromptHistory"], frozen=True):
    """List each distinct system prompt, the newest first, with when it ran, its runs' figures and what changed."""

    command, rows = "prompts", "prompts"
    needs = "viewer"
    limit: Limit = 20
    exact: Annotated[bool, Meta(description="keep apart prompts that differ only in a date or a name")] = False

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "history.PromptHistory":
        from spanbook.features.prompts.history import prompt_history

        return prompt_history(snapshot, self.run_filter(snapshot, settings), self.limit, self.exact)
