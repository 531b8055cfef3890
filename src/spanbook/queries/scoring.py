"""Attach a verdict, score or feedback to a stored run."""

from msgspec import Struct

from spanbook.content.pieces import open_gate
from spanbook.errors import SpanbookError
from spanbook.model.records import VERDICT_SCORE, make_score
from spanbook.queries.lookup import find_run
from spanbook.store.store import Store


class Scored(Struct):
    run: str
    name: str
    value: float | None
    label: str | None


def add_score(store: Store, reference: str, name: str, text: str, *, is_label: bool = False) -> Scored:
    """The latest score of a name is the one that counts. With `is_label`, text such as 007 is not read as a number."""
    if not name.strip():
        raise SpanbookError("a score needs a name, such as `verdict`")
    with store.read() as snapshot:
        run_id = find_run(snapshot, reference).row.run
    try:
        score = make_score(run_id, name, text if is_label or name == VERDICT_SCORE else _typed(text), store.now_ns())
    except ValueError as error:
        raise SpanbookError(str(error)) from None
    store.add([open_gate(store.settings).record(score)])
    return Scored(run_id, score.name, score.value, score.label)


def _typed(text: str) -> bool | float | str:
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)
