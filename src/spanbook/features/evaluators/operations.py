"""The operation that reads evaluators' results. Running them is no operation, so that no route or tool can do it."""

from typing import TYPE_CHECKING

from spanbook.features.shared.parameters import FilteredByAnything
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.evaluators import summary
    from spanbook.storage.snapshot import Snapshot


class Evaluators(FilteredByAnything["summary.EvaluatorList"], frozen=True):
    """List what evaluators have found: each one's counts, cost and agreement with people's verdicts."""

    command, rows = "evaluators", "evaluators"
    needs = "viewer"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "summary.EvaluatorList":
        from spanbook.features.evaluators.summary import EvaluatorList, summarise
        from spanbook.features.shared.no_match import check_attributes, notes_on_empty

        check_attributes(snapshot, where := self.run_filter(snapshot, settings))
        if summaries := summarise(snapshot, where.sql()):
            return EvaluatorList(summaries, [])
        notes = notes_on_empty(snapshot, where, "none has been evaluated")
        return EvaluatorList([], notes or ["No run has been evaluated; see `spanbook evaluate --help`."])
