"""The tools, apart from the protocol that carries them."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from spanbook.errors import SpanbookError
from spanbook.features.digest.operations import Diff, Digest, Show, Span
from spanbook.features.releases.operations import Diagnose
from spanbook.features.runs.operations import Runs, Stats
from spanbook.features.shared.operation import Question, Request
from spanbook.features.shared.parameters import REPEATABLE
from spanbook.features.shared.schemas import Schema, parameters_schema
from spanbook.interfaces.mcp.quoting import marked
from spanbook.interfaces.mcp.truncation import CUT, Fitting
from spanbook.model.values import as_structure, storable
from spanbook.model.wording import shortened
from spanbook.storage.store import Store

TOOLS: dict[str, type[Question[Any]]] = {
    kind.command: kind for kind in (Runs, Digest, Show, Span, Stats, Diff, Diagnose)
}
# Of an answer's JSON.
MOST_BYTES = 16_000

# The command's 50 runs would never fit.
_DEFAULTS: dict[type[Question[Any]], dict[str, Any]] = {Runs: {"limit": 20}}
_ERROR_CHARACTERS = 1000
_HOW_TO_GO_ON = (
    f'This answer was cut to fit. Each "{CUT}" says how many items, fields or characters are `left`. For those, call '
    "again with the same arguments and that mark's `part` and `skip`, naming a run by its id rather than `last`."
)


class _Window(Request[None], frozen=True):
    part: Annotated[str, Meta(max_length=1000, description=f"Only this part of the answer, from a {CUT} mark")] = ""
    skip: Annotated[int, Meta(ge=0, description="Where in that part to start, from the same mark")] = 0


def input_schema(kind: type[Question[Any]]) -> Schema:
    schema = parameters_schema(kind)
    schema["properties"] |= parameters_schema(_Window)["properties"]
    for name, default in _DEFAULTS.get(kind, {}).items():
        schema["properties"][name]["default"] = default
    return schema


def call(name: str, arguments: Mapping[str, Any], open_store: Callable[[], Store]) -> tuple[str, bool]:
    """The text of the answer, and whether it is an error."""
    try:
        return _answer(name, arguments, open_store), False
    except SpanbookError as error:
        # An error can quote what was recorded, such as the names of releases.
        return "The call failed. " + marked({"error": shortened(storable(str(error)), _ERROR_CHARACTERS)}), True


def _answer(name: str, arguments: Mapping[str, Any], open_store: Callable[[], Store]) -> str:
    if name not in TOOLS:
        raise SpanbookError(f"unknown tool {name!r}; the tools are {', '.join(TOOLS)}")
    given = _DEFAULTS.get(TOOLS[name], {}) | _as_meant(arguments)
    window = _Window.parse({key: given.pop(key) for key in _Window.__struct_fields__ if key in given}, from_text=True)
    question = TOOLS[name].parse(given, from_text=True)
    store = open_store()
    with store.read() as snapshot:
        answer = question.answer(snapshot, store.settings)
    fitting = Fitting(msgspec.json.decode(msgspec.json.encode(answer)), MOST_BYTES, window.part, window.skip)
    text = marked(fitting.shown)
    return f"{text}\n{_HOW_TO_GO_ON}" if fitting.is_cut else text


def _as_meant(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Models write null or "" for what they leave out, a list as JSON text, and an id of digits as a number."""
    meant = {key: value for key, value in arguments.items() if value not in (None, "")}
    meant |= {key: as_structure(meant[key]) for key in REPEATABLE if key in meant}
    return {key: str(value) if type(value) is int else value for key, value in meant.items()}
