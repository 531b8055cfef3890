"""Print what repricing changed."""

from spanbook.features.reprice.repricing import Repricing
from spanbook.features.shared import formatting
from spanbook.features.shared.terminal import Screen
from spanbook.model.wording import counted


def show_repricing(screen: Screen, result: Repricing) -> None:
    rows = [
        [
            group.name,
            formatting.count(group.calls),
            formatting.count(group.changed),
            formatting.dollars(group.stored_usd),
            formatting.dollars(group.recomputed_usd),
            f"{formatting.dollars(group.reported_usd)} for {group.reported_calls:,}" if group.reported_calls else "-",
        ]
        for group in result.groups
    ]
    figures = ["calls", "changed", "stored", "recomputed", "provider reported"]
    if rows:
        screen.table(["model or tool", *figures], rows, figures)
    before, after = formatting.dollars(result.stored_usd), formatting.dollars(result.recomputed_usd)
    change = f"{counted(result.changed, 'call')}: {before} becomes {after}"
    if not result.changed:
        screen.line("No stored cost would change.")
    else:
        screen.line(f"Repriced {change}." if result.applied else f"Without --check, this would reprice {change}.")
