"""Print a score."""

from spanbook.features.scores.scoring import Scored
from spanbook.features.shared.terminal import Screen


def show_score(screen: Screen, result: Scored) -> None:
    screen.line(f"Run {result.run}: {result.name} is {result.label or result.value}.")
