"""The tools, which are the operations that only read."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from spanbook.errors import SpanbookError
from spanbook.features.shared.discovery import operations
from spanbook.features.shared.operation import Operation
from spanbook.features.shared.remote import Remote
from spanbook.features.shared.schemas import Schema, parameters_schema, repeatable
from spanbook.interfaces.mcp.quoting import marked
from spanbook.interfaces.mcp.truncation import CUT, Truncated
from spanbook.model.values import as_structure, storable
from spanbook.model.wording import shortened
from spanbook.storage.store import Store

TOOLS = {name: kind for name, kind in operations().items() if not kind.writes and kind.needs != "admin"}
# Of an answer's JSON.
MOST_BYTES = 16_000
OpenSource = Callable[[], Store | Remote]

# The default of any `limit`, since the command's 50 runs would never fit.
_LIMIT = 20
_ERROR_CHARACTERS = 1000
_IS_PARTIAL = "Records that were received have not all been stored yet, so this answer leaves them out."
_HOW_TO_GO_ON = (
    f'This answer was cut to fit. Each "{CUT}" says how many items, fields or characters are `left`. For those, call '
    "again with the same arguments and that mark's `part` and `skip`, naming a run by its id rather than `last`."
)


class _Window(Operation[None], frozen=True):
    part: Annotated[str, Meta(max_length=1000, description=f"Only this part of the answer, from a {CUT} mark")] = ""
    skip: Annotated[int, Meta(ge=0, description="Where in that part to start, from the same mark")] = 0


def input_schema(kind: type[Operation[Any]]) -> Schema:
    schema = parameters_schema(kind)
    schema["properties"] |= parameters_schema(_Window)["properties"]
    if "limit" in schema["properties"]:
        schema["properties"]["limit"]["default"] = _LIMIT
    return schema


def call(name: str, arguments: Mapping[str, Any], open_source: OpenSource) -> tuple[str, bool]:
    """Call a tool. Return the text of the answer, and whether it is an error."""
    try:
        return _answer(name, arguments, open_source), False
    except SpanbookError as error:
        # An error can quote what was recorded, such as the names of releases.
        return "The call failed. " + marked({"error": shortened(storable(str(error)), _ERROR_CHARACTERS)}), True


def _answer(name: str, arguments: Mapping[str, Any], open_source: OpenSource) -> str:
    if name not in TOOLS:
        raise SpanbookError(f"unknown tool {name!r}; the tools are {', '.join(TOOLS)}")
    kind = TOOLS[name]
    given = ({"limit": _LIMIT} if "limit" in kind.__struct_fields__ else {}) | _as_meant(kind, arguments)
    window = _Window.parse({key: given.pop(key) for key in _Window.__struct_fields__ if key in given}, from_text=True)
    operation, source = kind.parse(given, from_text=True), open_source()
    answer = source.ask(operation) if isinstance(source, Remote) else operation.apply(source)
    truncated = Truncated(msgspec.json.decode(msgspec.json.encode(answer)), MOST_BYTES, window.part, window.skip)
    text = marked(truncated.shown) + (f"\n{_IS_PARTIAL}" if source.missing else "")
    return f"{text}\n{_HOW_TO_GO_ON}" if truncated.is_cut else text


def _as_meant(kind: type[Operation[Any]], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Undo models' habits: null or "" for what is left out, a list as JSON text, and an id of digits as a number."""
    meant = {key: value for key, value in arguments.items() if value not in (None, "")}
    meant |= {key: as_structure(meant[key]) for key in repeatable(kind) if key in meant}
    return {key: str(value) if type(value) is int else value for key, value in meant.items()}
