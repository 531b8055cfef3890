"""A comparison in a sentence or two."""

from spanbook.features.releases.changes import change_in_words
from spanbook.features.releases.cohorts import MATERIAL
from spanbook.features.releases.results import Change, Comparison, OtherDeployment, Share, SliceComparison
from spanbook.features.releases.score_wording import cases_in_words, scores_in_words
from spanbook.features.releases.units import METRICS
from spanbook.model.wording import counted, joined_with_and, listed

_HEADLINE_METRICS = ("success", "latency", "cost")
# Broken cases that are this unlikely by chance lead the summary, though they may not fail the comparison.
_UNLIKELY = 0.05


def summarise(comparison: Comparison, *, widespread: bool) -> str:
    """Write the summary. `widespread` says that something is also worse outside the slices that show it."""
    base, new = comparison.base.label, comparison.new.label
    failing = [each for each in comparison.scores if each.regression]
    moved = [each for each in comparison.scores if each.status in ("better", "changed") and not each.regression]
    if (
        not comparison.regression
        or comparison.mix.changes
        or any(map(_worse, (comparison.overall, *comparison.slices)))
    ):
        lead, moved = _of_metrics(comparison, widespread), failing + moved
    elif failing:
        verb = "is" if any(each.status == "worse" for each in failing) else "may be"
        lead = f"{new} {verb} worse than {base}: {scores_in_words(failing)}."
    else:
        lead = f"{new} is worse than {base}: more cases broke than chance explains."
    scores = scores_in_words(moved)
    return " ".join(
        filter(None, (lead, scores and f"{scores[0].upper()}{scores[1:]}.", cases_in_words(comparison.flipped)))
    )


def _of_metrics(comparison: Comparison, widespread: bool) -> str:
    base, new = comparison.base.label, comparison.new.label
    worse = [each for each in comparison.slices if _worse(each)]
    better = [each for each in comparison.slices if each.status == "better"]
    repaired = f"; it is better in {_names(better)}" if better else ""
    if worse or _worse(comparison.overall):
        worst = max(worse or [comparison.overall], key=lambda each: max(abs(one.change or 0) for one in _worse(each)))
        if not worse:
            place = " overall"
        elif widespread:
            place = f" overall, most clearly in {_names(worse)}"
        else:
            place = f" in {_names(worse)}"
        most = f"in {worst.slice}, " if len(worse) > 1 or (worse and widespread) else ""
        others = sum(each.status == "same" for each in comparison.slices) if worse and not widespread else 0
        rest = f"; {counted(others, 'other slice')} did not move" if others else ""
        mix = f" Also, {_mix(comparison, 'and')}." if comparison.mix.changes else ""
        return f"{new} is worse than {base}{place}: {most}{_in_words(_worse(worst), worst)}{rest}{repaired}.{mix}"
    if comparison.mix.changes:
        return f"No slice is worse in {new} than in {base}, but {_mix(comparison, 'so')}."
    if comparison.status == "inconclusive":
        if (chance := comparison.flipped.p_value) is not None and chance <= _UNLIKELY:
            odds = f"if nothing had changed, the chance that this many cases would break is {chance:.1%}"
            return f"{new} may be worse than {base}: {odds}{repaired}."
        # Only success: time or cost may seem to fall because of the very gap that leaves the comparison open.
        improved = {each.metric for each in comparison.overall.changes if each.status == "better"}
        if "success" in improved and not better:
            return f"{new} succeeds more often than {base}, but there is too little to tell whether anything is worse."
        return f"There is too little to tell whether {new} is worse than {base}{repaired}."
    if not better and comparison.overall.status == "better":
        repaired = "; it is better overall"
    doubtful = [each for each in comparison.slices if any(one.unclear and _has_risen(one) for one in each.changes)]
    doubt = f" There is too little to tell in {_names(doubtful)}." if doubtful else ""
    return f"Nothing is measurably worse in {new} than in {base}{repaired}.{doubt}{_limits(comparison.overall.changes)}"


def of_others(others: list[OtherDeployment], titles: list[str]) -> str:
    """Say what a reader of the summary alone must know of the other deployments."""
    worse, unclear = (
        [title for each, title in zip(others, titles, strict=True) if each.status == status]
        for status in ("worse", "not_comparable")
    )
    also = f" It is also worse for {listed(worse)}." if worse else ""
    return also + (f" There is too little to tell for {listed(unclear)}." if unclear else "")


def share_in_words(share: Share) -> str:
    return f"{share.slice} went from {share.base:.0%} to {share.new:.0%} of the runs"


def _mix(comparison: Comparison, conjunction: str) -> str:
    changes = _in_words(comparison.mix.changes, comparison.overall)
    return f"{share_in_words(comparison.mix.shares[0])}, {conjunction} overall {changes}"


def _limits(changes: list[Change]) -> str:
    """Say what the lack of a symptom leaves open."""
    shown = {each.metric: each for each in changes if each.metric in _HEADLINE_METRICS}
    risen = [change_in_words(each) for each in shown.values() if _has_risen(each)]
    seen = [
        f"{METRICS[name].change_words(-each.detectable if name == 'success' else each.detectable)}"
        f" in {METRICS[name].title}"
        for name, each in shown.items()
        if each.detectable
    ]
    absent = [METRICS[name].title for name in _HEADLINE_METRICS if name not in shown]
    sentences = (
        risen and f"Overall, {' and '.join(risen)}, which chance could explain.",
        seen and f"These runs could miss a change smaller than {' or '.join(seen)}.",
        absent and f"{' and '.join(absent).capitalize()} could not be compared.",
    )
    return "".join(f" {each}" for each in sentences if each)


def _has_risen(change: Change) -> bool:
    if change.change is None:
        return change.new > change.base
    return change.change * (-1 if change.metric == "success" else 1) >= MATERIAL


def _names(slices: list[SliceComparison]) -> str:
    return listed([each.slice or "" for each in slices])


def _worse(compared: SliceComparison) -> list[Change]:
    return [change for change in compared.changes if change.status == "worse"]


def _in_words(changes: list[Change], compared: SliceComparison) -> str:
    parts = []
    for change in changes:
        parts.append(change_in_words(change))
        if change.metric == "latency" and (change.change or 0) >= MATERIAL and compared.base and compared.new:
            figure = METRICS["latency"]
            before, after = (figure.words(side.latency_ms.p95 or 0) for side in (compared.base, compared.new))
            parts[-1] += f" on average (p95 {before} to {after})"
    return joined_with_and(parts)
