"""The lines that a coding session adds to a digest."""

from spanbook.features.digest import wording
from spanbook.features.digest.coding import Coding
from spanbook.features.shared import formatting
from spanbook.features.shared.excerpts import Excerpt
from spanbook.features.shared.terminal import Screen
from spanbook.model.wording import shortened

_REQUEST_WIDTH = 160
_COMMAND_WIDTH = 80


def show_requests(screen: Screen, coding: Coding) -> None:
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
    for number, line in enumerate(wording.file_work(coding)):
        screen.field("" if number else "Files", line)


def _place(excerpt: Excerpt) -> str:
    return formatting.place(excerpt.file, excerpt.line)
