"""Failure modes: the failed and suspect runs, grouped by how they differ from the other runs of their tasks."""

from collections import defaultdict

from spanbook.features.triage.ranking import Ranking
from spanbook.features.triage.results import Mode

_EXAMPLES = 3


def find_modes(ranking: Ranking) -> list[Mode]:
    """List the modes, the commonest first."""
    groups = defaultdict(list)
    for each in ranking.runs:
        if each.is_suspect and (comparison := ranking.compare(each)) and (difference := comparison.difference):
            groups[difference.kind, difference.tool].append(each.run.run)
    modes = [Mode(kind, tool, len(runs), runs[:_EXAMPLES]) for (kind, tool), runs in groups.items()]
    return sorted(modes, key=lambda mode: -mode.runs)
