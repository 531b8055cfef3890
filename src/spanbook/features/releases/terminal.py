"""Comparisons and diagnoses. Each is laid out once, as blocks that a terminal or Markdown then renders."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo

from msgspec import Struct

from spanbook.features.conversations.terminal import show_text_changes
from spanbook.features.evaluators.wording import agreements
from spanbook.features.releases import wording
from spanbook.features.releases.results import Comparison, Diagnosis
from spanbook.features.releases.wording import STYLES, Table
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Part, Screen
from spanbook.model.printable import printable
from spanbook.model.wording import counted

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~#$]|(?<!\w)_|_(?!\w)")
# What a forge acts on even when it is escaped: mentions, references to issues, and addresses.
_LINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|(?<=www)(?=\.)|(?<=\bGH)(?=-\d)", re.IGNORECASE)
_WORD_JOINER = "\u2060"
# Of each kind of case, and of new failure modes. A comment on a pull request holds 65,536 characters.
_MOST_CASES = 10


class _Text(Struct):
    label: str
    lines: list[str]
    style: str = ""


_Block = _Text | Table


def show_comparison(screen: Screen, result: Comparison) -> None:
    _show(screen, list(_comparison(result, screen)))
    for title, cases, more in wording.case_groups(result.flipped, _MOST_CASES):
        for case in cases:
            screen.line()
            screen.field((title.split()[0], STYLES.get(title.lower(), "dim")), wording.case_title(case), "bold")
            screen.field(
                "", " · ".join(f"{each.title} {each.base} → {each.new}" for each in wording.case_figures(case))
            )
            if case.request:
                screen.field("", f"> {case.request}")
            for extent, side in ((result.base, case.base), (result.new, case.new)):
                screen.field("", f"{extent.label} {short_id(side.run)}" + (f": {side.answer}" if side.answer else ""))
        if more:
            screen.field("", f"and {more:,} more; --json lists them", "dim")
    if result.regression:
        screen.field("Next", "To find the cause, run this again with `diagnose` in place of `compare`.")


def show_diagnosis(screen: Screen, result: Diagnosis, written: Sequence[str] = ()) -> None:
    _show(screen, list(_diagnosis(result, screen)))
    if result.prompt_changes:
        show_text_changes(screen, result.prompt_changes)
        screen.line()
    if written:
        screen.field("Written", ", ".join(written), wrap=False)
    elif result.tasks:
        screen.field(
            "Tasks", f"--out FOLDER writes the report, and {counted(len(result.tasks), 'task')} for `spanbook gate`."
        )


def as_markdown(result: Diagnosis, zone: tzinfo | None) -> str:
    comparison = result.comparison
    title = f"Diagnosis {result.id}: {comparison.base.label} to {comparison.new.label}"
    return _markdown(title, [*_diagnosis(result, Screen(io.StringIO(), zone)), wording.tasks(result)])


def comparison_as_markdown(result: Comparison, zone: tzinfo | None) -> str:
    summary, *rest = _comparison(result, Screen(io.StringIO(), zone))
    title = f"Comparison of {result.base.label} and {result.new.label}: {result.status}"
    return _markdown(title, [summary, *_case_tables(result), *rest])


def _case_tables(result: Comparison) -> Iterator[Table]:
    """Give each case a row for its answers, if they were kept, and one for each figure."""
    for title, cases, more in wording.case_groups(result.flipped, _MOST_CASES):
        rows: list[list[Part]] = []
        for case in cases:
            rows.append([wording.case_title(case), "run", short_id(case.base.run), short_id(case.new.run)])
            if case.base.answer or case.new.answer:
                rows.append([case.request or "", "answer", case.base.answer or "-", case.new.answer or "-"])
            rows += [["", each.title, each.base, each.new] for each in wording.case_figures(case)]
        heading = f"{title}: the first {len(cases)} of {len(cases) + more:,}" if more else title
        yield Table(heading, ["case", "", result.base.label, result.new.label], rows)


def _markdown(title: str, blocks: Iterable[_Block]) -> str:
    lines = [f"# {_escaped(title)}"]
    for block in blocks:
        if isinstance(block, _Text) and block.lines:
            bullet = "- " if len(block.lines) > 1 else ""
            lines += ["", f"## {block.label}", "", *(bullet + _escaped(line) for line in block.lines)]
        elif isinstance(block, Table) and block.rows:
            rows = [[_escaped(cell if isinstance(cell, str) else cell[0]) for cell in row] for row in block.rows]
            table = [list(map(_escaped, block.headers)), ["---"] * len(block.headers), *rows]
            lines += ["", f"## {block.title}", "", *(f"| {' | '.join(row)} |" for row in table)]
    return "\n".join(lines) + "\n"


def _show(screen: Screen, blocks: Sequence[_Block]) -> None:
    after_table = False
    for block in blocks:
        if isinstance(block, Table) and block.rows:
            screen.line()
            screen.table(block.headers, block.rows)
            after_table = True
        elif isinstance(block, _Text) and block.lines:
            if after_table:
                screen.line()
            for number, line in enumerate(block.lines):
                screen.field("" if number else block.label, line, block.style)
            after_table = False


def _comparison(result: Comparison, screen: Screen) -> Iterator[_Block]:
    yield _Text("Symptom", [result.summary], "bold")
    yield from _scope(result, screen)
    yield from (wording.slices(result), wording.scores(result))
    yield _Text("Agreement", agreements(result.evaluators))
    yield from (wording.new_modes(result, _MOST_CASES), wording.means(result, every=True))
    yield wording.others(result)
    yield _Text("Cases", wording.case_facts(result.flipped))
    yield _Text("Unknown", result.unknowns)


def _diagnosis(result: Diagnosis, screen: Screen) -> Iterator[_Block]:
    comparison = result.comparison
    yield _Text("Result", [result.summary], STYLES[result.conclusion])
    yield _Text("Symptom", [comparison.summary] if comparison.regression else [])
    yield from _scope(comparison, screen)
    yield _Text("Complete", [wording.completeness(result)])
    yield wording.slices(comparison)
    yield wording.scores(comparison)
    yield _Text("Agreement", agreements(comparison.evaluators))
    yield wording.means(comparison, every=False)
    yield _Text("Changed", [f"{factor}: {change}" for factor, change in wording.changed(result)])
    yield _Text("Same", [", ".join(same)] if (same := wording.unchanged(result)) else [])
    yield wording.ablations(result)
    for role, label in (("supporting", "For"), ("counter", "Counter")):
        chosen = [each for each in result.evidence if each.role == role]
        yield _Text(label, [f"{short_id(each.run)} {each.scenario or each.slice}: {each.fact}" for each in chosen])
    yield wording.others(comparison)
    yield _Text("Unknown", wording.unknowns(result))
    yield _Text("Next", result.actions)


def _scope(result: Comparison, screen: Screen) -> Iterator[_Block]:
    yield _Text("Scope", [scope] if (scope := wording.scope(result)) else [])
    lines = []
    for side in (result.base, result.new):
        first, last = (screen.time(each, "minutes") for each in (side.first_run_started, side.last_run_started))
        lines.append(f"{side.label}: {counted(side.runs, 'run')}, from {first} to {last}")
    yield _Text("Runs", [*lines, wording.method(result)])


def _escaped(text: str) -> str:
    unlinked = _LINKED.sub(rf"\g<0>{_WORD_JOINER}", printable(text))
    return _MARKDOWN.sub(r"\\\g<0>", unlinked)
