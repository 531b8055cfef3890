"""LangSmith's runs: whole, nested under `child_runs`, or as the `post` and `patch` that its SDK sends."""

from collections.abc import Iterator
from typing import Any

from spanbook.ingest.dialects import langchain
from spanbook.ingest.files.exports import building
from spanbook.ingest.files.exports.building import Source, as_payload, first, present, structure
from spanbook.model import attrs
from spanbook.model.message_parts import Json, as_object, objects
from spanbook.model.records import Record, Span
from spanbook.model.values import as_count, as_number, as_text, dig

SHAPES = (
    "id dotted_order", "id run_type inputs !span_id", "id run_type parent_run_id !span_id",
    "run_id trace_id run_type parent_run_id !span_id", "id trace_id operation=patch !span_id",
)  # fmt: skip

_UUID_LENGTH = 36


def split(item: Json) -> list[Json]:
    """A run and all that are nested in it."""
    runs = [building.unflattened(item)]
    for run in runs:
        inherited = {"trace_id": _trace_id(run), "parent_run_id": first(run, "id", "run_id")}
        runs += [inherited | present(child) for child in objects(run.get("child_runs"))]
    return runs


def read(item: Json, source: Source) -> Iterator[Record]:
    if (operation := item.get("operation")) in ("post", "patch"):
        other = source.halves.pop(key := str(item.get("id")), {})
        item = other | present(item) if operation == "patch" else present(item) | other
        del item["operation"]
        if not (item.get("run_type") and item.get("end_time")):
            source.halves[key] = item
            return
    times = item.get("start_time"), item.get("end_time")
    span = building.new_span(
        _trace_id(item), first(item, "id", "run_id"), item.get("parent_run_id"), item.get("name"), *times
    )
    extra = as_object(structure(item.get("extra")))
    metadata = as_object(extra.get("metadata") or structure(first(item, "metadata", "custom_metadata")))
    inputs, outputs = structure(item.get("inputs")), structure(item.get("outputs"))
    kind = str(item.get("run_type")).lower()
    if kind in ("llm", "chat_model", "embedding"):
        span.kind = "llm"
        inputs, outputs = _request(inputs), _response(item, outputs, metadata)
        _note_model_call(span, item, extra)
    elif kind == "tool":
        span.kind = "tool"
        span.attributes = {attrs.TOOL_NAME: span.name, attrs.TOOL_CALL_ID: extra.get("tool_call_id")}
        inputs, outputs = structure(_unwrapped(inputs, "input")), _unwrapped(outputs, "output")
    span.attributes |= {
        "openinference.span.kind": kind,
        "input.value": as_payload(inputs or None),
        "output.value": as_payload(None if outputs == {} else outputs),
        attrs.SESSION: as_text(first(metadata, "session_id", "thread_id", "conversation_id")),
        attrs.USER: as_text(metadata.get("user_id")),
    }
    own = {key: value for key, value in metadata.items() if not key.startswith((*langchain.BOOKKEEPING, "LANGSMITH_"))}
    span.attributes = present(span.attributes | building.prefixed("langsmith.metadata.", own))
    span.origin, span.resource = "langsmith", present({attrs.RELEASE: as_text(metadata.get("revision_id"))})
    langchain.note_metadata(span, metadata)
    if (error := as_text(item.get("error")) or "") or item.get("status") == "error":
        span.status, span.message = "error", langchain.without_traceback(error) or error
    yield span
    for name, stats in as_object(structure(item.get("feedback_stats"))).items():
        about = span.parent_id and span.span_id
        yield from building.new_scores(span.trace_id, about, name, dig(stats, "avg"), span.end_ns or span.start_ns)


def _trace_id(run: Json) -> Any:
    """A trace has the id of its root run, which also opens `dotted_order`."""
    root = str(run.get("dotted_order") or "").partition(".")[0][-_UUID_LENGTH:]
    return run.get("trace_id") or root or (None if run.get("parent_run_id") else first(run, "id", "run_id"))


def _unwrapped(value: Any, key: str) -> Any:
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value


def _request(inputs: Any) -> Any:
    """LangChain lists a batch of prompts, of which a run has one."""
    if isinstance(messages := dig(inputs, "messages", 0), list):
        return inputs | {"messages": messages}
    return {"input": prompt} if (prompt := dig(inputs, "prompts", 0) or dig(inputs, "prompt")) else inputs


def _response(run: Json, outputs: Any, metadata: Json) -> Any:
    """The outputs as a provider's response, with the provider's own usage or else LangChain's or LangSmith's."""
    given = _unwrapped(outputs, "output")
    if isinstance(given, str):
        given = {"role": "assistant", "content": given}
    response = given = as_object(given)
    generation = as_object(dig(given, "generations", 0, 0))
    if generation:
        text = {"choices": [{"message": {"role": "assistant", "content": generation.get("text")}}]}
        response = langchain.as_response(given) or text
    message = dig(generation, "message", "kwargs") or generation.get("message")
    found = (
        response.get("usage"), dig(message, "usage_metadata"), given.get("usage_metadata"),
        metadata.get("usage_metadata"), dig(given, "llm_output", "token_usage"), _counted_usage(run),
    )  # fmt: skip
    return response | present({"usage": next(filter(None, found), None)})


def _counted_usage(run: Json) -> Json | None:
    """What LangSmith's server counted. It writes zeros where it has none."""
    totals = as_object(run.get("token_usage")) or run
    usage: Json = {name: as_count(totals.get(name)) for name in ("prompt_tokens", "completion_tokens")}
    details = {
        name: as_object(structure(run.get(name))) for name in ("prompt_token_details", "completion_token_details")
    }
    return usage | details if any(usage.values()) else None


def _note_model_call(span: Span, run: Json, extra: Json) -> None:
    parameters = as_object(extra.get("invocation_params"))
    span.attributes = {
        attrs.REQUEST_MODEL: as_text(first(parameters, "model", "model_name", "model_id")),
        attrs.TOOL_DEFINITIONS: as_payload(parameters.get("tools")),
        attrs.LOGGED_USD: as_number(run.get("total_cost") or dig(run, "costs", "total_cost")) or None,
    }
    if began := run.get("first_token_time"):
        span.attributes[attrs.TTFT_SECONDS] = building.seconds_until(span, began)
