from typing import TYPE_CHECKING

from spanbook.cli.options import Commands, Options, settings_from
from spanbook.cli.screen import Screen

if TYPE_CHECKING:
    from spanbook.queries.doctor import Health

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


def register(commands: Commands) -> None:
    commands.add("doctor", doctor)


def doctor(options: Options) -> int:
    """Test that recording works here, and say what makes the answers poorer. Exits 1 on a problem."""
    from spanbook.cli.session import emit
    from spanbook.queries.doctor import doctor
    from spanbook.store.store import Store

    health = doctor(Store(settings_from(options)))
    emit(options, health, _show)
    return int(not health.ok)


def _show(screen: Screen, health: "Health") -> None:
    for check in health.checks:
        screen.field((check.status, _STYLES[check.status]), f"{check.name}: {check.detail}")
