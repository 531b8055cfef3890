"""The operations that score a run."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.operation import Change
from spanbook.features.shared.parameters import (
    Reference,
)

if TYPE_CHECKING:
    from spanbook.features.scores import scoring
    from spanbook.storage.store import Store


class Score(Change["scoring.Scored"], frozen=True):
    """Attach a verdict, score or feedback to a run. The latest of each name counts."""

    command = "score"
    run: Reference
    name: Annotated[str, Meta(description="`verdict`, or any name of your own")]
    value: Annotated[
        bool | int | float | str, Meta(description="pass or fail for a verdict; otherwise a number or a label")
    ]

    def apply(self, store: "Store") -> "scoring.Scored":
        from spanbook.features.scores.scoring import add_score

        return add_score(store, self.run, self.name, self.value)
