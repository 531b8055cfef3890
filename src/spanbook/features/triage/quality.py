"""How well the ranking tells an agent's failed runs from its passing ones, and whether that is enough to show it."""

from math import sqrt

from spanbook.features.triage.regression import Flags, Floats, auroc
from spanbook.features.triage.results import AgentQuality
from spanbook.model.wording import counted

# Of each verdict, to learn from them or to measure by them.
FEWEST_VERDICTS = 8
_NEAR_CHANCE = 0.6
# The standard errors by which a ranking that has only verdicts to go by must beat chance. Cross-validated figures
# scatter more widely than the standard error says.
_BEYOND_LUCK = 3


def unmeasured(agent: str, judged: int, failed: int, repeated: int) -> AgentQuality:
    needs = (
        f"{FEWEST_VERDICTS} passing and {FEWEST_VERDICTS} failed runs, of several tasks, "
        f"and there are {judged - failed:,} and {failed:,}"
    )
    if repeated:
        summary = f"How good this ranking is has not been measured. That takes {needs}."
    else:
        summary = f"Triage cannot tell which runs went wrong: no task was run twice, and learning takes {needs}."
    return AgentQuality(
        agent=agent, can_tell=bool(repeated), judged=judged, failed=failed, repeated=repeated, summary=summary
    )


def measure(
    agent: str, suspicions: Floats, evidence: dict[str, Floats], failed: Flags, repeated: int, *, mostly_repeats: bool
) -> AgentQuality:
    """Measure suspicions that were worked out without the verdicts of their own folds."""
    failures, passes = int(failed.sum()), int((~failed).sum())
    area = auroc(suspicions, failed)
    is_beyond_luck = area - 0.5 > _BEYOND_LUCK * _standard_error(0.5, failures, passes)
    # Agreement needs no verdicts, so a few of them can only speak against it.
    can_tell = area >= _NEAR_CHANCE and (is_beyond_luck or mostly_repeats)
    margin = 1.96 * _standard_error(area, failures, passes)
    low, high = max(0, area - margin), min(1, area + margin)
    figure = f"AUROC {area:.2f} ({low:.2f} to {high:.2f}) on {counted(len(failed), 'verdict')}, with folds by scenario"
    if can_tell:
        summary = f"{figure}. Chance is 0.5."
    else:
        summary = f"Triage cannot tell which runs went wrong, so it ranks none: {figure}, is too near chance."
    return AgentQuality(
        agent=agent,
        can_tell=can_tell,
        auroc=round(area, 3),
        interval=(round(low, 3), round(high, 3)),
        evidence={name: round(auroc(scores, failed), 3) for name, scores in evidence.items()},
        judged=len(failed),
        failed=failures,
        repeated=repeated,
        summary=summary,
    )


def _standard_error(area: float, failures: int, passes: int) -> float:
    """Hanley and McNeil's (1982), kept above zero for a perfect ranking."""
    area = min(area, 1 - 1 / (failures + passes))
    among_failures, among_passes = area / (2 - area) - area**2, 2 * area**2 / (1 + area) - area**2
    spread = area * (1 - area) + (failures - 1) * among_failures + (passes - 1) * among_passes
    return sqrt(spread / (failures * passes))
