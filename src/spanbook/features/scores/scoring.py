"""Attach a verdict, score or feedback to a stored run."""

from msgspec import Struct

from spanbook.content.files import open_redactor
from spanbook.errors import SpanbookError
from spanbook.features.shared.lookup import find_run
from spanbook.model.records import make_score
from spanbook.storage.store import Store


class Scored(Struct):
    run: str
    name: str
    value: float | None
    label: str | None


def add_score(store: Store, reference: str, name: str, value: bool | float | str) -> Scored:
    """The latest score of a name is the one that counts. Text is a label, even if it reads as a number."""
    if not name.strip():
        raise SpanbookError("a score needs a name, such as `verdict`")
    with store.read() as snapshot:
        run_id = find_run(snapshot, reference).row.run
    try:
        score = make_score(run_id, name, value, store.now_ns())
    except (ValueError, OverflowError) as error:
        raise SpanbookError(str(error)) from None
    store.add([open_redactor(store.settings).record(score)])
    return Scored(run_id, score.name, score.value, score.label)


def parse_score(text: str) -> bool | float | str:
    """For a command line, where every value is text."""
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)
