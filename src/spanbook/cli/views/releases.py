"""Comparisons and diagnoses. Each is laid out once, as blocks that a terminal or Markdown then renders."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from msgspec import Struct

from spanbook.cli.screen import Part, Screen, printable
from spanbook.cli.views import words
from spanbook.model.wording import counted
from spanbook.queries.lookup import short_id
from spanbook.queries.releases.results import Ablation, Change, Comparison, Diagnosis, Figures, SliceComparison
from spanbook.queries.releases.units import METRICS

_STYLES = {
    "worse": "bold red",
    "better": "green",
    "likely": "bold yellow",
    "confirmed": "bold red",
    "no_regression": "bold green",
    "inconclusive": "bold yellow",
}
_BASES = {"structural": " in paired scenarios", "part": ", by its parts", "mix": ", by the mix"}
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~#$]|(?<!\w)_|_(?!\w)")


class _Text(Struct):
    label: str
    lines: list[str]
    style: str = ""


class _Table(Struct):
    title: str
    headers: list[str]
    rows: list[list[Part]]


_Block = _Text | _Table


def show_comparison(screen: Screen, result: Comparison) -> None:
    blocks = [_Text("Symptom", [result.summary], "bold"), *_scope(result, screen), *_tables(result, every=True)]
    _show(screen, [*blocks, _Text("Unknown", result.unknowns)])
    if result.regression:
        screen.field("Next", "To find the cause, run this again with `diagnose` in place of `compare`.")


def show_diagnosis(screen: Screen, result: Diagnosis, written: Sequence[str] = ()) -> None:
    _show(screen, list(_diagnosis(result, screen)))
    if written:
        screen.field("Written", ", ".join(written), wrap=False)
    elif result.tasks:
        screen.field(
            "Tasks", f"--out FOLDER writes the report, and {counted(len(result.tasks), 'task')} for `spanbook gate`."
        )


def as_markdown(result: Diagnosis, zone: tzinfo | None) -> str:
    comparison = result.comparison
    lines = [f"# Diagnosis {result.id}: {_escaped(comparison.base.label)} to {_escaped(comparison.new.label)}"]
    tasks: list[list[Part]] = [
        [each.id, f"{each.metric} ≥ {each.min:g}" if each.max is None else f"{each.metric} ≤ {each.max:g}"]
        for each in result.tasks
    ]
    for block in (
        *_diagnosis(result, Screen(io.StringIO(), zone)),
        _Table("Regression tasks", ["task", "limit"], tasks),
    ):
        if isinstance(block, _Text) and block.lines:
            bullet = "- " * (len(block.lines) > 1)
            lines += ["", f"## {block.label}", "", *(bullet + _escaped(line) for line in block.lines)]
        elif isinstance(block, _Table) and block.rows:
            rows = [[_escaped(cell if isinstance(cell, str) else cell[0]) for cell in row] for row in block.rows]
            table = [list(map(_escaped, block.headers)), ["---"] * len(block.headers), *rows]
            lines += ["", f"## {block.title}", "", *(f"| {' | '.join(row)} |" for row in table)]
    return "\n".join(lines) + "\n"


def _show(screen: Screen, blocks: Sequence[_Block]) -> None:
    after_table = False
    for block in blocks:
        if isinstance(block, _Table) and block.rows:
            screen.line()
            screen.table(block.headers, block.rows)
            after_table = True
        elif isinstance(block, _Text) and block.lines:
            if after_table:
                screen.line()
            for number, line in enumerate(block.lines):
                screen.field("" if number else block.label, line, block.style)
            after_table = False


def _diagnosis(result: Diagnosis, screen: Screen) -> Iterator[_Block]:
    comparison, whole = result.comparison, result.completeness
    yield _Text("Result", [result.summary], _STYLES[result.conclusion])
    yield _Text("Symptom", [comparison.summary] if comparison.regression else [])
    yield from _scope(comparison, screen)
    local = (
        "" if whole.affected_slices is None else f", and {words.percent(whole.affected_slices)} in the affected slices"
    )
    yield _Text("Complete", [f"{words.percent(whole.overall)} of the runs{local}"])
    yield from _tables(comparison, every=False)
    changed = [f"{each.factor or 'no candidate'}: {change}" for each in result.candidates for change in each.changes]
    yield _Text("Changed", changed)
    yield _Text(
        "Same", [", ".join(same)] if (same := [e.factor or "" for e in result.candidates if not e.changes]) else []
    )
    yield _ablations(result)
    for role, label in (("supporting", "For"), ("counter", "Counter")):
        chosen = [each for each in result.evidence if each.role == role]
        yield _Text(label, [f"{short_id(each.run)} {each.scenario or each.slice}: {each.fact}" for each in chosen])
    yield _Text("Unknown", [unknown for unknown in result.unknowns if unknown not in result.summary])
    yield _Text("Next", result.actions)


def _scope(result: Comparison, screen: Screen) -> Iterator[_Block]:
    lines = []
    for side in (result.base, result.new):
        first, last = (screen.time(each, "minutes") for each in (side.first_run_started, side.last_run_started))
        lines.append(f"{side.label}: {counted(side.runs, 'run')}, from {first} to {last}")
    notes = [
        "paired by scenario" if result.paired else "unpaired",
        result.environment and f"in {result.environment}",
        result.sampled_runs and f"means and tests from a weighted sample of {result.sampled_runs:,} runs",
    ]
    yield _Text("Runs", [*lines, "; ".join(note for note in notes if isinstance(note, str))])


def _tables(result: Comparison, *, every: bool) -> Iterator[_Block]:
    """Without `every`, the metrics that did not move are left out."""
    compared = [result.overall, *sorted(result.slices, key=lambda each: each.status != "worse")]
    headers = ["slice", "", "runs", "passed", "latency p50", "latency p95", "cost per run"]
    yield _Table("Slices", headers, [_slice_row(each) for each in compared])
    rows = [
        _change_row(each.slice or "all", change)
        for each in compared
        for change in each.changes
        if change.status != "same" or (every and (each.slice is None or each.status != "same"))
    ]
    rows += [_change_row("all", change) for change in result.mix.changes]
    interval = f"{math.floor(result.confidence * 10**4) / 100:g}% interval"
    yield _Table("Means per run", ["slice", "mean per run", "base", "new", "change", interval, "n", ""], rows)


def _slice_row(compared: SliceComparison) -> list[Part]:
    def cells(figures: Figures | None) -> list[str]:
        if figures is None:
            return ["-"] * 5
        success, latency = figures.success, figures.latency_ms
        passed = f"{success.passed:,}/{success.judged:,}" if success.judged else "-"
        times = words.duration(latency.p50), words.duration(latency.p95)
        partial = figures.cost_per_run_usd is not None and (figures.usage_coverage or 1) < 1
        return [f"{figures.runs:,}", passed, *times, "≥ " * partial + words.dollars(figures.cost_per_run_usd)]

    pairs = zip(cells(compared.base), cells(compared.new), strict=True)
    status = compared.status.replace("_", " "), _STYLES.get(compared.status, "dim")
    return [compared.slice or "all", status, *(base if base == new else f"{base} → {new}" for base, new in pairs)]


def _change_row(place: str, change: Change) -> list[Part]:
    figure = METRICS[change.metric]
    low, high = map(figure.change_words, change.interval) if change.interval else ("", "")
    return [
        place,
        figure.title,
        figure.words(change.base),
        figure.words(change.new),
        "-" if change.change is None else figure.change_words(change.change),
        f"{low.removesuffix(' points')} to {high}" if low else "-",
        f"{change.base_n:,} and {change.new_n:,}",
        (change.status + _BASES.get(change.basis or "", ""), _STYLES.get(change.status, "dim")),
    ]


def _ablations(result: Diagnosis) -> _Table:
    """An estimate for a factor that did not change would only repeat the symptom."""
    changed = {each.factor for each in result.candidates if each.changes}
    shown = [each for each in result.ablations if each.kind == "executed" or each.factor in changed]
    return _Table(
        "Ablations", ["put back", "ablation", "symptoms left", "first symptom"], list(map(_ablation_row, shown))
    )


def _ablation_row(ablation: Ablation) -> list[Part]:
    left = sum(not each.cleared for each in ablation.symptoms)
    first = ablation.symptoms[0]
    figure = METRICS[first.metric]
    ablated = words.UNKNOWN if first.ablated is None else figure.words(first.ablated)
    sides = f"base {figure.words(first.base)}, new {figure.words(first.new)}"
    return [
        ablation.factor,
        ablation.kind + (f", {counted(ablation.runs, 'run')}" if ablation.runs else ""),
        (f"{left} of {len(ablation.symptoms)}", "") if left else ("none", "bold green"),
        f"{figure.title} of {first.slice or 'all'} {ablated} ({sides})",
    ]


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))
