"""Print what was exported."""

from spanbook.features.export.exporting import ExportResult
from spanbook.features.shared.terminal import Screen
from spanbook.model.wording import counted


def show_left_out(screen: Screen, result: ExportResult) -> None:
    if result.left_out:
        runs = f"{counted(result.left_out, 'run')} whose spans are deleted"
        screen.line(("spanbook: left out ", "yellow"), f"{runs}; `spanbook sql` has their summaries and calls")


def show_export(screen: Screen, result: ExportResult) -> None:
    counts = [counted(result.spans, "span"), counted(result.logs, "log"), counted(result.scores, "score")]
    if result.calls is not None:
        counts = [counted(result.calls, "call")]
    elif result.format == "html":
        del counts[1:]
    screen.line(f"Exported {', '.join(counts)} as {result.format}.")
    if result.calls is None and result.format != "html":
        screen.line("It holds no recorded content, but reasons, attributes and scores may quote a model or a user.")
