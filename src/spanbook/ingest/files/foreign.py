"""Name the formats that are not read, so that none is half read as one that is."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

# A shape is the fields that an object must have. `a/b` is a field of `a` or of an item in it, `a=b` one whose text
# begins so, and `!a` one that it must lack.
_TRACES = {
    "Zipkin's JSON of version 1": ("traceId id binaryAnnotations",),
    "a Braintrust export": ("root_span_id span_attributes", "root_span_id span_parents"),
    "a Weave export": ("op_name=weave:", "op_name project_id started_at"),
    "a Datadog export": ("span_id resource service duration !end !end_time", "span_id meta/span.kind",
                         "attributes/ml_app", "span_id ml_app", "type=span attributes/resource_name"),
    "a Logfire export": ("span_name start_timestamp end_timestamp", "span_name otel_scope_name"),
    "an Opik export": ("id project_id total_estimated_cost", "id project_name last_updated_at start_time"),
    "a list of MLflow's traces without their spans": ("trace_id trace_metadata", "request_id request_metadata"),
    "OTLP with protobuf's field names, where JSON needs `resourceSpans`": ("resource_spans", "resource_logs"),
    "OTLP spans without the request around them": ("spanId attributes/key attributes/value", "scopeSpans"),
}  # fmt: skip
_SESSIONS = {
    "iFlow CLI": ("sessionId=session- uuid parentUuid",),
    "an early Qwen Code": ("sessionId projectHash messages/type=qwen",),
    "Qoder": ("sessionId type=runtime-config",),
    "CodeBuddy": ("sessionId providerData",),
    "Cursor": ("role message/content !type !sessionId !trace_id",),
    "GitHub Copilot Chat": ("requests responderUsername",),
    "Cline or Roo Code": ("ts type=say say", "ts type=ask ask"),
    "Factory's Droid": ("type=session_start id owner",),
}
# These say too little to overrule a reader. They only describe a file in which nothing could be read.
_OTHERS = {
    "a list of Langfuse's traces without their observations": (
        "id timestamp bookmarked", "id timestamp htmlPath", "id timestamp html_path",
    ),
    "a HAR file of HTTP requests": ("log/entries",),
    "a coding agent's printed output, and not its session log": (
        "type=system subtype=init", "type=result session_id", "type=thread.started", "type=init session_id",
        "type=step_start sessionID",
    ),
    "an export of a coding agent's session, and not its log": ("info/id=ses_ messages",),
    "a coding agent's log that no longer has one record to a line": (
        "sessionId uuid message", "type=session.start data/sessionId", "type=session id cwd timestamp",
    ),
    "a chat transcript of another form": ("role content", "role parts", "from value", "mapping title", "chat_messages"),
    "a model's replies": ("choices usage", "type=message usage", "usageMetadata", "custom_id response"),
    "a Chrome or Perfetto trace": ("traceEvents",),
    "an application's log": ("level msg", "level message", "level event", "levelname", "severity", "@timestamp"),
}  # fmt: skip
# Forks keep their parent's formats, so the folder may be all that tells them apart.
_AGENT_FOLDERS = {
    ".iflow": "iFlow CLI", ".qoder": "Qoder", ".qoderwork": "Qoder", ".codebuddy": "CodeBuddy",
    ".workbuddy": "WorkBuddy", ".cursor": "Cursor", ".commandcode": "Command Code", ".factory": "Factory's Droid",
    ".openclaude": "OpenClaude", ".code": "Every Code",
}  # fmt: skip
_IN_AGENT_FOLDER = re.compile(r"[/\\](\.\w+)[/\\](?:projects|sessions|tmp[/\\][^/\\]+[/\\]chats)[/\\]")
_KILO_STORAGE = re.compile(r"[/\\]kilo[/\\]storage[/\\]session[/\\]")
_EARLY_QWEN = re.compile(r"[/\\]\.qwen[/\\]tmp[/\\][^/\\]+[/\\]chats[/\\]")
ZIP_ARCHIVE = "a zip archive"
# By the first four bytes of the file.
BINARY_FORMATS = {b"PAR1": "a Parquet file", b"SQLi": "a SQLite database", b"PK\x03\x04": ZIP_ARCHIVE}
# How far below a document's top its records are looked for, and in how many of the fields at each level.
_DEPTH = 3
_WIDTH = 30

_SHAPES = _TRACES | {f"a session of {agent}": shapes for agent, shapes in _SESSIONS.items()}


def format_of(item: dict[str, Any]) -> str | None:
    """The other tool's format that an object is a record of."""
    return next((name for name, shape in _candidates(tuple(item)) if fits(item, shape)), None)


def format_within(value: Any) -> str | None:
    """The other tool's format that a whole document has, whose records may be wrapped."""
    return next(filter(None, map(format_of, _objects(value, _DEPTH))), None)


def describe(value: Any) -> str | None:
    """What a document that is no telemetry seems to be."""
    for item in _objects(value, _DEPTH):
        for name, shapes in _OTHERS.items():
            if any(fits(item, shape) for shape in shapes):
                return name
    return None


def agent_at(path: str) -> str | None:
    """The coding agent that is not read, and that keeps its sessions at this absolute path."""
    if _KILO_STORAGE.search(path):
        return "an early Kilo Code"
    if _EARLY_QWEN.search(path):
        return "an early Qwen Code"
    return next(filter(None, map(_AGENT_FOLDERS.get, _IN_AGENT_FOLDER.findall(path))), None)


def is_other_agents(line: dict[str, Any]) -> bool:
    """Whether a line is from the session of a coding agent that is not read."""
    return any(name not in _TRACES and fits(line, shape) for name, shape in _candidates(tuple(line)))


@lru_cache(maxsize=1024)
def _candidates(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """The shapes whose top-level fields are among these. A file has few sets of them."""
    return [(name, shape) for name, shapes in _SHAPES.items() for shape in shapes if may_fit(keys, shape)]


def may_fit(keys: tuple[str, ...], shape: str) -> bool:
    """Whether an object with these fields has the top-level ones of a shape."""
    return all(path[0] in keys for path, _, wanted in _fields(shape) if wanted)


@lru_cache(maxsize=256)
def _fields(shape: str) -> list[tuple[list[str], str, bool]]:
    parts = (field.partition("=") for field in shape.split())
    return [(path.lstrip("!").split("/"), opening, path[0] != "!") for path, _, opening in parts]


def fits(item: dict[str, Any], shape: str) -> bool:
    return all(_has(item, path, opening) == wanted for path, opening, wanted in _fields(shape))


def _has(value: Any, path: list[str], opening: str) -> bool:
    if not path:
        return not opening or (isinstance(value, str) and value.startswith(opening))
    items = value[:_WIDTH] if isinstance(value, list) else [value]
    return any(isinstance(item, dict) and path[0] in item and _has(item[path[0]], path[1:], opening) for item in items)


def _objects(value: Any, depth: int) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if depth and isinstance(value, dict | list):
        for inner in value[:3] if isinstance(value, list) else list(value.values())[:_WIDTH]:
            # A list and its objects are one level.
            is_listed_object = isinstance(value, list) and isinstance(inner, dict)
            yield from _objects(inner, depth if is_listed_object else depth - 1)
