"""What the terminal and the pages say of evaluators' results."""

from collections import Counter

from spanbook.features.evaluators.summary import Agreement, EvaluatorAgreement, EvaluatorSummary
from spanbook.features.shared.formatting import dollars, percent
from spanbook.model.wording import counted


def results(summary: EvaluatorSummary) -> str:
    parts = [f"{summary.passed:,} pass, {summary.failed:,} fail"] if summary.passed or summary.failed else []
    parts += [] if summary.mean is None else [f"mean {summary.mean:.4g}"]
    return ", ".join([*parts, *(f"{runs:,} {label}" for label, runs in summary.labels.items())]) or "none"


def cost(summary: EvaluatorSummary) -> str:
    if not summary.unpriced:
        return dollars(summary.cost_usd)
    return f"≥ {dollars(summary.cost_usd)}" if summary.cost_usd else dollars(None)


def agreements(found: list[EvaluatorAgreement]) -> list[str]:
    """Give a line for each evaluator, with its version if it has several."""
    versions = Counter(each.name for each in found)
    return [
        f"{each.name}{f' version {each.version}' if versions[each.name] > 1 else ''}: {agreement(each.agreement)}"
        for each in found
    ]


def agreement(found: Agreement | None) -> str:
    if found is None:
        return "no judged run to compare with"
    judged = counted(found.runs, "judged run")
    if found.rate is not None:
        kappa = "" if found.kappa is None else f" (kappa {found.kappa:z.2f})"
        errors = f"it passed {found.false_passes:,} that failed, and failed {found.false_fails:,} that passed"
        return f"agrees on {percent(found.rate)} of {judged}{kappa}; {errors}"
    means = {"passed": found.mean_on_passed, "failed": found.mean_on_failed}
    parts = [f"mean {mean:.4g} on those that {verdict}" for verdict, mean in means.items() if mean is not None]
    parts += [f"{percent(share)} of those with {label} passed" for label, share in found.passed_by_label.items()]
    return f"of {judged}: {', '.join(parts)}"
