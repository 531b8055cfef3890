"""The operations that score a run."""

from typing import TYPE_CHECKING, Annotated, Self

from msgspec import Meta, structs

from spanbook.errors import SpanbookError
from spanbook.features.shared.operation import Change
from spanbook.features.shared.parameters import Reference
from spanbook.storage.reading_as import asker_may

if TYPE_CHECKING:
    from spanbook.features.scores import scoring
    from spanbook.storage.store import Store

VALUE = "pass or fail for a verdict; otherwise a number or a label"


class Score(Change["scoring.Scored"], frozen=True):
    """Attach a verdict, score or feedback to a run, or withdraw one. The latest of each name counts."""

    command = "score"
    needs = "feedback"
    run: Reference
    name: Annotated[str, Meta(description="`verdict`, or any name of your own")]
    value: Annotated[bool | int | float | str, Meta(description=VALUE)] | None = None
    author: Annotated[str, Meta(description="who gives it, unless a key does; by default, the interface")] | None = None
    comment: Annotated[str, Meta(max_length=4000, description="why; it is content, which `record` keeps")] | None = None
    withdraw: Annotated[bool, Meta(description="take back the score that counts; give no value")] = False

    def sent_by(self, interface: str) -> Self:
        return structs.replace(self, author=(self.author or "").strip() or interface)

    def apply(self, store: "Store") -> "scoring.Scored":
        from spanbook.features.scores.feedback import give_feedback
        from spanbook.features.scores.scoring import add_score, withdraw_score

        if not asker_may("reviewer"):
            return give_feedback(store, self)
        author = self.author or "Python"
        if self.value is None and self.withdraw:
            return withdraw_score(store, self.run, self.name, author)
        if self.value is None or self.withdraw:
            raise SpanbookError("a score needs a value, and a withdrawal takes no value")
        return add_score(store, self.run, self.name, self.value, author, self.comment)
