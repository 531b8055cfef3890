"""Print data sets, and changes to them."""

from spanbook.features.datasets.editing import DatasetChange
from spanbook.features.datasets.exporting import DatasetExport
from spanbook.features.datasets.reading import Dataset, DatasetList
from spanbook.features.datasets.wording import one_line, whole
from spanbook.features.shared.terminal import Screen
from spanbook.model.wording import counted


def show_datasets(screen: Screen, result: DatasetList) -> None:
    if not result.datasets:
        screen.line(
            "No data sets. Make one with `spanbook dataset add NAME RUN` or `spanbook dataset import NAME FILE`."
        )
        return
    rows = [[each.name, str(each.version), f"{each.cases:,}", screen.time(each.changed)] for each in result.datasets]
    screen.table(["Data set", "Version", "Cases", "Changed"], rows, right=["Version", "Cases"])


def show_dataset(screen: Screen, result: Dataset, *, is_whole: bool) -> None:
    screen.line((f"{result.name}, version {result.version}", "bold"), f": {counted(result.total, 'case')}")
    if is_whole:
        [case] = result.cases
        screen.field("Case", case.id)
        for label, value in (("Input", case.input), ("Expected", case.expected), ("Metadata", case.metadata or None)):
            for number, line in enumerate(whole(value).splitlines() or ["-"]):
                screen.field("" if number else label, line, wrap=False)
        return
    rows = [[case.id, one_line(case.input, 50), one_line(case.expected, 40) or "-"] for case in result.cases]
    screen.table(["Case", "Input", "Expected"], rows)
    if len(rows) < result.total:
        screen.line((f"{len(rows):,} of {result.total:,}; see --limit and --offset.", "dim"))


def show_change(screen: Screen, result: DatasetChange) -> None:
    counts = {"added": result.added, "changed": result.changed, "removed": result.removed}
    done = ", ".join(
        f"{count:,} {verb}" for verb, count in (counts | {"there already": result.unchanged}).items() if count
    )
    if result.version:
        screen.line(
            f"{result.name}, version {result.version}, has {counted(result.cases, 'case')}: {done or 'no change'}."
        )
    elif result.removed:
        screen.line(f"Deleted {result.name}, with its {counted(result.removed, 'case')}.")
    else:
        screen.line(f"{result.name} has no cases.")
    screen.notes(result.notes)


def show_export(screen: Screen, result: DatasetExport) -> None:
    screen.line(f"Wrote {counted(result.cases, 'case')} of {result.name}, version {result.version}.")
