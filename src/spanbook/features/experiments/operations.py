"""The operation that lists experiments. Running one takes code, so only the command line and Python can."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.features.shared.operation import Query
from spanbook.features.shared.parameters import Limit
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.experiments import summary
    from spanbook.storage.snapshot import Snapshot


class Experiments(Query["summary.ExperimentList"], frozen=True):
    """List the experiments, the latest first, each with its verdicts, scores, cost and time."""

    command, rows = "experiments", "experiments"
    needs = "viewer"
    dataset: Annotated[str, Meta(description="only those on this data set")] | None = None
    limit: Limit = 20

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "summary.ExperimentList":
        from spanbook.features.experiments.summary import list_experiments

        return list_experiments(snapshot, self.dataset, None, self.limit)
