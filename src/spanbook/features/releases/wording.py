"""The tables and remarks of a comparison or a diagnosis."""

import math

from msgspec import Struct

from spanbook.features.releases.results import Ablation, Change, Comparison, Diagnosis, Figures, SliceComparison
from spanbook.features.releases.score_results import ScoreChange
from spanbook.features.releases.score_wording import case_facts as case_facts
from spanbook.features.releases.score_wording import case_figures as case_figures
from spanbook.features.releases.score_wording import case_groups as case_groups
from spanbook.features.releases.score_wording import case_title as case_title
from spanbook.features.releases.score_wording import direction, score_difference, score_value
from spanbook.features.releases.units import METRICS, figure_of
from spanbook.features.shared import formatting
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Part
from spanbook.features.stats.wording import passed_of
from spanbook.features.triage import wording as triage
from spanbook.model.wording import counted

STYLES = {
    "worse": "bold red",
    "better": "green",
    "unclear": "yellow",
    "changed": "yellow",
    "broken": "bold red",
    "fixed": "green",
    "flaky": "yellow",
    "likely": "bold yellow",
    "confirmed": "bold red",
    "no_regression": "bold green",
    "inconclusive": "bold yellow",
}
_BASES = {"structural": " in paired scenarios", "part": ", by its parts", "mix": ", by the mix"}


class Table(Struct):
    title: str
    headers: list[str]
    rows: list[list[Part]]


def scope(result: Comparison) -> str:
    """Name the service, environment and filters that the figures are of."""
    named = {"service": result.service, "environment": result.environment}
    parts = [f"{name} {value}" for name, value in named.items() if value]
    filters = [each for each in result.filters if each not in (f"{name}={value}" for name, value in named.items())]
    return "; ".join(filter(None, (", ".join(parts), f"only runs with {', '.join(filters)}" if filters else "")))


def others(result: Comparison) -> Table:
    rows: list[list[Part]] = [
        [
            each.service or "-",
            each.environment or "-",
            (each.status.replace("_", " "), STYLES.get(each.status, "dim")),
            f"{each.base_runs:,} → {each.new_runs:,}",
        ]
        for each in result.others
    ]
    return Table("Other services and environments", ["also compared", "environment", "", "runs"], rows)


def method(result: Comparison) -> str:
    notes = [
        "paired by scenario" if result.paired else "unpaired",
        (result.paired or len(result.mix.shares) > 1) and "means are for the same mix of traffic on both sides",
        result.sampled_runs and f"means and tests from a weighted sample of {result.sampled_runs:,} runs",
    ]
    return "; ".join(note for note in notes if isinstance(note, str))


def completeness(result: Diagnosis) -> str:
    overall, affected = result.completeness.overall, result.completeness.affected_slices
    local = "" if affected is None else f", and {formatting.percent(affected)} in the affected slices"
    return f"{formatting.percent(overall)} of the runs{local}"


def changed(result: Diagnosis) -> list[tuple[str, str]]:
    """List each factor, and what changed in it."""
    return [(each.factor or "no candidate", change) for each in result.candidates for change in each.changes]


def unchanged(result: Diagnosis) -> list[str]:
    return [each.factor or "" for each in result.candidates if not each.changes]


def unknowns(result: Diagnosis) -> list[str]:
    return [unknown for unknown in result.unknowns if unknown not in result.summary]


def worst_first(result: Comparison) -> list[SliceComparison]:
    return [result.overall, *sorted(result.slices, key=lambda each: each.status != "worse")]


def listed_changes(result: Comparison, *, every: bool) -> list[tuple[str, Change]]:
    """List the changes with their slices. Without `every`, the metrics that did not move are left out."""
    of_slices = [
        (each.slice or "all", change)
        for each in worst_first(result)
        for change in each.changes
        if change.status != "same" or change.unclear or (every and (each.slice is None or each.status != "same"))
    ]
    return of_slices + [("all", change) for change in result.mix.changes]


def slices(result: Comparison) -> Table:
    headers = ["slice", "", "runs", "passed", "latency p50", "latency p95", "cost per run"]
    return Table("Slices", headers, list(map(_slice_row, worst_first(result))))


def means(result: Comparison, *, every: bool) -> Table:
    interval = f"{math.floor(result.confidence * 10**4) / 100:g}% interval"
    rows = [_change_row(*each) for each in listed_changes(result, every=every)]
    return Table("Means per run", ["slice", "mean per run", "base", "new", "change", interval, "n", ""], rows)


def scores(result: Comparison) -> Table:
    rows = list(map(_score_row, sorted(result.scores, key=lambda each: not each.regression)))
    return Table("Scores", ["score", "", "base", "new", "change", "interval", "n", "scored", "better if"], rows)


def new_modes(result: Comparison, most: int) -> Table:
    modes = result.new_modes or []
    rows: list[list[Part]] = [
        [
            mode.id,
            triage.title(mode),
            triage.share(0, mode.absent_from),
            triage.share(mode.runs, mode.of),
            formatting.cost(mode.cost, mode.tokens),
            short_id(mode.examples[0]),
        ]
        for mode in modes[:most]
    ]
    if more := modes[most:]:
        rows.append(["", f"and {len(more):,} more; --json lists them", "", "", "", ""])
    return Table("New failure modes", ["id", "new failure mode", "base", "new", "cost", "example"], rows)


def _score_row(change: ScoreChange) -> list[Part]:
    low, high = (score_difference(change, end) for end in change.interval) if change.interval else ("", "")
    word = "unclear" if change.unclear else change.status
    coverage = [formatting.percent(each) for each in (change.base_coverage, change.new_coverage) if each is not None]
    return [
        change.title + (f" in {change.slice}" if change.slice else ""),
        (word.replace("_", " "), STYLES.get("worse" if change.regression else word, "dim")),
        score_value(change, change.base),
        score_value(change, change.new),
        "-" if change.change is None else score_difference(change, change.change),
        f"{low.removesuffix(' points')} to {high}" if low else "-",
        f"{change.base_n:,} and {change.new_n:,}",
        " → ".join(dict.fromkeys(coverage)) or "-",
        direction(change),
    ]


def tasks(result: Diagnosis) -> Table:
    rows: list[list[Part]] = [
        [each.id, f"{each.metric} ≥ {each.min:g}" if each.max is None else f"{each.metric} ≤ {each.max:g}"]
        for each in result.tasks
    ]
    return Table("Regression tasks", ["task", "limit"], rows)


def _slice_row(compared: SliceComparison) -> list[Part]:
    def cells(figures: Figures | None) -> list[str]:
        if figures is None:
            return ["-"] * 5
        passed, latency = passed_of(figures.success), figures.latency_ms
        times = formatting.duration(latency.p50), formatting.duration(latency.p95)
        cost = formatting.dollars(figures.cost_per_run_usd)
        if figures.cost_per_run_usd is not None and figures.cost_at_least:
            cost = f"≥ {cost}"
        return [f"{figures.runs:,}", passed, *times, cost]

    pairs = zip(cells(compared.base), cells(compared.new), strict=True)
    is_unclear = compared.status == "not_comparable" and any(each.unclear for each in compared.changes)
    word = "unclear" if is_unclear else compared.status
    status = word.replace("_", " "), STYLES.get(word, "dim")
    return [compared.slice or "all", status, *(base if base == new else f"{base} → {new}" for base, new in pairs)]


def _change_row(place: str, change: Change) -> list[Part]:
    figure = METRICS[change.metric]
    low, high = map(figure.change_words, change.interval) if change.interval else ("", "")
    word = "unclear" if change.unclear else change.status
    return [
        place,
        figure.title,
        figure.words(change.base),
        figure.words(change.new),
        "-" if change.change is None else figure.change_words(change.change),
        f"{low.removesuffix(' points')} to {high}" if low else "-",
        f"{change.base_n:,} and {change.new_n:,}",
        (word + _BASES.get(change.basis or "", ""), STYLES.get(word, "dim")),
    ]


def ablations(result: Diagnosis) -> Table:
    """Tabulate the ablations, without estimates for unchanged factors, which would only repeat the symptom."""
    changed = {each.factor for each in result.candidates if each.changes}
    shown = [each for each in result.ablations if each.kind == "executed" or each.factor in changed]
    return Table(
        "Ablations", ["put back", "ablation", "symptoms left", "first symptom"], list(map(_ablation_row, shown))
    )


def _ablation_row(ablation: Ablation) -> list[Part]:
    left = sum(not each.cleared for each in ablation.symptoms)
    first = ablation.symptoms[0]
    figure = figure_of(first.metric)
    ablated = formatting.UNKNOWN if first.ablated is None else figure.words(first.ablated)
    sides = f"base {figure.words(first.base)}, new {figure.words(first.new)}"
    return [
        ablation.factor,
        ablation.kind + (f", {counted(ablation.runs, 'run')}" if ablation.runs else ""),
        (f"{left} of {len(ablation.symptoms)}", "") if left else ("none", "bold green"),
        f"{figure.title} of {first.slice or 'all'} {ablated} ({sides})",
    ]
