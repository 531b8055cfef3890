"""The operation that checks rules once."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.errors import SpanbookError
from spanbook.features.shared.operation import Query
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.alerts import results
    from spanbook.storage.snapshot import Snapshot


class Alerts(Query["results.RuleStates"], frozen=True):
    """Whether each rule of a file of alerts is firing, ok or unknown. It sends nothing."""

    command, rows = "alerts", "rules"
    needs = "viewer"
    has_body = True
    rules: Annotated[str, Meta(description="The text of a TOML file of alerts")]

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.RuleStates":
        from spanbook.features.alerts.checking import check_rules
        from spanbook.features.alerts.rule_file import parse_rule_file

        if "\n" not in self.rules and self.rules.endswith(".toml"):
            raise SpanbookError("`rules` takes the text of a file of alerts, not its name")
        file = parse_rule_file(self.rules.removeprefix("\ufeff"), "`rules`")
        if file.workspace not in (None, settings.workspace):
            raise SpanbookError(f"`rules` watch the workspace {file.workspace}, but this is {settings.workspace}")
        return check_rules(file, snapshot, settings)
