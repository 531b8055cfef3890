"""Langfuse's traces, observations and scores, from its pages, API, SDK or scheduled export."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from spanbook.ingest.dialects.editing import as_json
from spanbook.ingest.files.exports import building
from spanbook.ingest.files.exports.building import Source, as_payload, first, present, structure
from spanbook.model import attrs
from spanbook.model.message_parts import Json, as_object, objects
from spanbook.model.records import Attributes, Record, Span
from spanbook.model.values import as_count, as_flag, as_number, as_text, dig

SHAPES = (
    "id startTime parentObservationId", "id start_time parent_observation_id", "id traceId usageDetails",
    "id trace_id usage_details cost_details", "id traceId startTime type=GENERATION", "id observations/id",
    "id traceId startTime type projectId", "id trace_id start_time type projectId", "id timestamp observations",
    "trace/id observations", "traceId name dataType source", "trace_id name data_type source",
)  # fmt: skip

_OBSERVATION = "langfuse.observation."
_TRACE_LABELS = {"sessionid": attrs.SESSION, "userid": attrs.USER}
_DEPLOYMENT = {"release": attrs.RELEASE, "environment": attrs.ENVIRONMENT}
_TELEMETRY = ("attributes", "resourceAttributes", "scope")
_SENDERS_COUNTS = (attrs.INPUT_TOKENS, "llm.token_count.prompt", "ai.usage.inputTokens", "ai.usage.promptTokens")
# Before OpenTelemetry, a trace was a record of its own, and had any number of observations without a parent.
_is_opentelemetry_id = re.compile(r"[0-9a-f]{16}|t-.+").fullmatch


def split(item: Json) -> list[Json]:
    """A trace's observations and scores, each with what the trace says of them all."""
    if "observations" not in item:
        return [item]
    if item["observations"] and not objects(item["observations"]):
        raise ValueError("it lists Langfuse's traces without their observations; export the observations")
    trace = _fields(as_object(item.get("trace")) or item)
    shared = {key: trace.get(key) for key in (*_TRACE_LABELS, *_DEPLOYMENT)}
    shared |= {"traceid": trace.get("id"), "tracename": trace.get("name")}
    parts = objects(item["observations"]) + objects(item.get("scores") or trace.get("scores"))
    return [shared | _fields(each) for each in parts]


def read(item: Json, source: Source) -> Iterator[Record]:
    item = _fields(item)
    if "datatype" in item or ("starttime" not in item and "value" in item):
        yield from _scores(item)
        return
    parent = None if as_flag(item.get("isrootobservation")) else item.get("parentobservationid")
    end = item.get("starttime" if item.get("type") == "EVENT" else "endtime")
    span = building.new_span(item.get("traceid"), item.get("id"), parent, item.get("name"), item.get("starttime"), end)
    metadata = as_object(structure(item.get("metadata")))
    # What the sender's own instrumentation wrote, which Langfuse keeps.
    sent, resource, scope = (as_object(structure(metadata.get(name))) for name in _TELEMETRY)
    labels = present({ours: as_text(item.get(theirs)) for theirs, ours in _TRACE_LABELS.items()})
    span.resource = resource | present({ours: as_text(item.get(theirs)) for theirs, ours in _DEPLOYMENT.items()})
    span.origin, span.scope = "langfuse", as_text(scope.get("name")) or ""
    span.attributes = {name: value for name, value in sent.items() if not name.startswith("langfuse.")} | labels
    span.attributes |= building.prefixed(
        _OBSERVATION + "metadata.", {key: value for key, value in metadata.items() if key not in _TELEMETRY}
    )
    _describe(span, item)
    if span.parent_id is None and not _is_opentelemetry_id(span.span_id):
        source.label(span.trace_id, item.get("tracename"), labels)
        source.adopt(span)
    yield span


def _fields(item: Json) -> Json:
    """The fields that are set, by a name that the API's `startTime` and the SDK's `start_time` share."""
    return {_plain(key): value for key, value in building.unflattened(item).items() if value not in (None, "")}


@lru_cache(maxsize=512)
def _plain(key: str) -> str:
    return key.replace("_", "").lower()


def _describe(span: Span, item: Json) -> None:
    attributes = span.attributes
    kind = "tool" if attributes.get("ai.operationId") == "ai.toolCall" else str(item.get("type", "span")).lower()
    given = {"type": kind, "input": as_payload(structure(item.get("input"))), "output": as_payload(item.get("output"))}
    if kind in ("generation", "embedding"):
        given |= {
            "model.name": first(item, "model", "providedmodelname"),
            "prompt.name": item.get("promptname"),
            "prompt.version": item.get("promptversion"),
        }
        if not any(as_count(attributes.get(name)) for name in _SENDERS_COUNTS):
            given["usage_details"] = _usage(item)
        if began := item.get("completionstarttime"):
            attributes[attrs.TTFT_SECONDS] = building.seconds_until(span, began)
        cost = dig(structure(item.get("costdetails")), "total") or first(item, "calculatedtotalcost", "totalcost")
        attributes |= present({attrs.LOGGED_USD: as_number(cost) or None})
    attributes |= {_OBSERVATION + name: value for name, value in present(given).items()}
    building.note_status(span, item.get("level"), item.get("statusmessage"))


def _usage(item: Json) -> Any:
    """The counts by bucket, or else the older totals. Langfuse writes zeros where it has none."""
    older = as_object(structure(item.get("usage")))
    totals: Attributes = {
        "input": older.get("input") or first(item, "prompttokens", "inputusage"),
        "output": older.get("output") or first(item, "completiontokens", "outputusage"),
    }
    details = as_object(structure(item.get("usagedetails")))
    in_tokens = (older.get("unit") or item.get("unit") or "TOKENS") == "TOKENS"
    found = next((each for each in (details, totals) if any(map(as_count, each.values()))), None)
    return as_json(found) if found and in_tokens else None


def _scores(item: Json) -> Iterator[Record]:
    kind = item.get("datatype")
    if kind in (None, "NUMERIC", "BOOLEAN", "CATEGORICAL"):
        value = first(item, "stringvalue", "value") if kind == "CATEGORICAL" else as_number(item.get("value"))
        ids = item.get("traceid"), item.get("observationid")
        yield from building.new_scores(*ids, item.get("name"), value, first(item, "timestamp", "createdat"))
