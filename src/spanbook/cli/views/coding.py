"""The lines that a coding session adds to a digest."""

from spanbook.cli.screen import Screen
from spanbook.cli.views import words
from spanbook.model.wording import counted, listed, shortened
from spanbook.queries.coding import Coding
from spanbook.queries.excerpts import Excerpt

_REQUEST_WIDTH = 160
_COMMAND_WIDTH = 80


def show_requests(screen: Screen, coding: Coding, request: str | None) -> None:
    if request is not None:
        screen.field("Asked", request)
    elif not coding.has_log:
        screen.field("Asked", "unknown: the agent's log is gone or was never imported here", "dim")
    for last in coding.requests[1:]:
        screen.field("Then", shortened(last.text or "", _REQUEST_WIDTH))
    if coding.requests:
        screen.field("Log", _place(coding.requests[0]), "dim", wrap=False)


def show_evidence(screen: Screen, coding: Coding, code: str, *, in_full: bool) -> None:
    main_log = coding.requests[0].file if coding.requests else None
    for excerpt in coding.evidence.get(code, []) if in_full else ():
        place = f"line {excerpt.line}" if excerpt.file == main_log and excerpt.line else _place(excerpt)
        said = f"`{shortened(excerpt.text, _COMMAND_WIDTH)}` " if excerpt.text else ""
        screen.field("", f"{said}({place})" if said else f"At {place}", "cyan", wrap=False)


def show_work(screen: Screen, coding: Coding) -> None:
    if commands := [f"`{shortened(each.text, _COMMAND_WIDTH // 2)}`" for each in coding.last_calls if each.text]:
        screen.field("", f"last: {' > '.join(commands)}")
    if (files := coding.files) is None:
        return
    if files.edited:
        names = f" ({listed(coding.changed_files)})" if coding.changed_files else ""
        first = f"the first edit worked on {files.first_edits_ok:,} of {counted(files.edited, 'file')}"
        screen.field("Files", f"{files.changed:,} changed{names} · {first}")
    else:
        screen.field("Files", "none changed by an editing tool")
    if files.compactions:
        names = f" ({listed(coding.files_read_again)})" if coding.files_read_again else ""
        screen.field("", f"{files.read_again:,} read again after {counted(files.compactions, 'compaction')}{names}")


def _place(excerpt: Excerpt) -> str:
    return words.place(excerpt.file, excerpt.line)
