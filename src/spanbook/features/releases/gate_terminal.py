"""The verdicts of `gate` and `cards`."""

from typing import TYPE_CHECKING

from spanbook.features.releases.cards import CardComparison
from spanbook.features.shared import formatting
from spanbook.features.shared.terminal import Part, Screen
from spanbook.model.wording import counted

if TYPE_CHECKING:
    from spanbook.features.releases.gate import Gate

_STATUSES = {"pass": ("pass", "green"), "fail": ("FAIL", "bold red"), "insufficient": ("NO DATA", "bold yellow")}
_VERDICTS = {
    "comparable": ("the scores were measured under the same contract.", "bold green"),
    "partially_comparable": ("the same benchmark, under other conditions. Those may explain any gap.", "bold yellow"),
    "not_comparable": ("the scores measure different things.", "bold red"),
}


def show_gate(screen: Screen, result: "Gate") -> None:
    rows: list[list[Part]] = [
        [_STATUSES[each.status], each.task.id, f"{each.n:,}", each.detail] for each in result.checks
    ]
    screen.table(["", "task", "runs", "result"], rows, ["runs"])
    subject, total = result.release or "The store", counted(len(rows), "check")
    if result.ok:
        screen.line((f"{subject} passes the gate: {total}.", "bold green"))
    else:
        passed = sum(each.status == "pass" for each in result.checks)
        screen.line((f"{subject} does not pass the gate: {passed} of {total} passed.", "bold red"))


def show_cards(screen: Screen, result: CardComparison) -> None:
    meaning, style = _VERDICTS[result.verdict]
    screen.line((result.verdict, style), f": {meaning}")
    rows: list[list[Part]] = [
        [f"{field} (under test)" if field in result.under_test else field, *map(formatting.value, values)]
        for field, values in result.values.items()
    ]
    rows += [["score", *(f"{score:g}" for score in result.scores)], ["source", *map(formatting.value, result.sources)]]
    screen.table(["", "A", "B"], rows)
