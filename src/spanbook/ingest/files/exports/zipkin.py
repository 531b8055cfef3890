"""Zipkin's JSON, version 2."""

import re
from collections.abc import Iterator

from spanbook.ingest.files.exports import building
from spanbook.ingest.files.exports.building import Source, present
from spanbook.ingest.files.exports.tags import padded, read_tags, times
from spanbook.model import attrs
from spanbook.model.message_parts import Json, as_object, objects
from spanbook.model.records import Event, Record
from spanbook.model.values import as_structure, dig

SHAPES = ("traceId id localEndpoint",)

# Each exporter has its own way to write an event as text: its name, and then its attributes as JSON.
_EVENT = re.compile(r'\{?"?([\w.]+)"?[:|] ?(\{.*)', re.DOTALL)
# Zipkin has no resource, so exporters add these to the tags.
_RESOURCE = (attrs.RELEASE, attrs.ENVIRONMENT, "deployment.environment")


def read(item: Json, _: Source) -> Iterator[Record]:
    span_id, parent = padded(item.get("id"), 16), padded(item.get("parentId"), 16)
    if item.get("shared") and span_id:  # the server's half of a call, under the id of the client's
        span_id, parent = f"{span_id}-server", span_id
    # A duration of zero is left out.
    period = times(item.get("timestamp"), item.get("duration") or 0)
    span = building.new_span(padded(item.get("traceId"), 32), span_id, parent, item.get("name"), *period)
    tags = {**as_object(item.get("tags"))}
    resource = {name: tags.pop(name, None) for name in _RESOURCE}
    span.origin = "zipkin"
    span.resource = present(resource | {attrs.SERVICE: dig(item, "localEndpoint", "serviceName")})
    read_tags(span, tags)
    span.events = tuple(map(_event, objects(item.get("annotations"))))
    yield span


def _event(annotation: Json) -> Event:
    text, time = str(annotation.get("value")), annotation.get("timestamp")
    if not (match := _EVENT.fullmatch(text)):
        return building.new_event(text, time, None)
    attributes = match[2][:-1] if text.startswith("{") else match[2][: match[2].rfind("}") + 1]
    return building.new_event(match[1], time, as_structure(attributes))
