"""What the user asks of a live replay."""

from typing import Any

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.model.wording import counted
from spanbook.replay.format.calls import Call


class LiveOptions(Struct, kw_only=True):
    # The new model's name, or `OLD=NEW` to replace only one.
    model: str | None = None
    # The new text or, in process, a function from the old text to the new.
    system_prompt: Any = None
    # The first model call that is real, from 1, even if nothing differs.
    from_call: int | None = None
    # Patterns for the tools and hosts that may be called for real.
    allow: list[str] = []
    # Whether declared reads and GET requests that the recording lacks run without being named in `allow`.
    run_reads: bool = True

    def check(self, calls: list[Call]) -> None:
        """Raise if these options cannot apply to a recording's calls."""
        recorded = sum(call.ask.kind == "model" for call in calls)
        if self.from_call is not None and not 1 <= self.from_call <= recorded:
            has = counted(recorded, "model call")
            raise SpanbookError(f"there is no model call {self.from_call}: the recording has {has}, numbered from 1")
        if self.model is not None and not all(name.strip() for name in self.model.split("=", 1)):
            raise SpanbookError("give the model as a name, or as OLD=NEW to replace only one")
        if isinstance(self.system_prompt, str) and not self.system_prompt.strip():
            raise SpanbookError("the new system prompt is empty")
