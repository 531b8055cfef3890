"""Find another tool's records in a JSON value, and read them."""

from collections.abc import Iterator
from functools import lru_cache
from types import ModuleType
from typing import Any

from spanbook.ingest.files import foreign, homemade
from spanbook.ingest.files.exports import (
    atif,
    jaeger,
    langfuse,
    langsmith,
    mlflow,
    openai_agents,
    otlp_spans,
    phoenix,
    swe_agent,
    zipkin,
)
from spanbook.ingest.files.exports.building import Source
from spanbook.ingest.files.times import Zone
from spanbook.model.message_parts import Json
from spanbook.otlp.request import Decoded, Rejection

# Each has `SHAPES` and `read`, which gives a record's spans. `split` lists the records that one object holds.
FORMATS = (langfuse, langsmith, phoenix, mlflow, jaeger, zipkin, otlp_spans, openai_agents, atif, swe_agent)
# The fields in which a page of an API, or a script that saved one, lists its records.
_LISTS = ("data", "runs", "trace", "traces", "spans", "observations", "items", "results")
_DEPTH = 5


class ExportReader:
    """Reads the values of one file."""

    def __init__(self, zone: Zone | None) -> None:
        self._source = Source(zone)
        self._format: ModuleType | None = None

    def read(self, value: Any) -> Decoded | None:
        """Read a record or a list of them. None if the value is of none of these formats."""
        if self._format is None and type(value) is dict and not _may_hold_records(tuple(value)):
            return None
        items = list(_items(value, _DEPTH))
        if not items or homemade.states_kind(items[0]):
            return None
        # Any record may tell the format, since the first may be damaged. Read as home-made, the rest would keep text.
        known = next(filter(None, map(format_of, items)), None)
        # A record whose null fields were left out may fit no shape, and must not pass for a home-made span.
        known = known or (self._format if _is_sparse(items[0]) else None)
        if known is None:
            return None
        self._format = known
        decoded = Decoded()
        for number, each in enumerate(items, 1):
            self._add(decoded, format_of(each) or known, each, "" if each is value else f"item {number}")
        return decoded

    def finish(self) -> Decoded:
        """The spans that could not be made before the end of the file."""
        decoded = Decoded([*self._source.roots()])
        for identifier, run in self._source.halves.items():
            self._add(decoded, langsmith, run, f"run {identifier}")
        return decoded

    def _add(self, decoded: Decoded, form: ModuleType, item: Json, place: str) -> None:
        try:
            records = form.split(item) if hasattr(form, "split") else [item]
        except ValueError as error:
            records = []
            decoded.rejections.append(Rejection(place, str(error)))
        for number, record in enumerate(records, 1):
            try:
                decoded.records += list(form.read(record, self._source))
            except ValueError as error:
                where = ", ".join(filter(None, (place, f"record {number}" if len(records) > 1 else "")))
                decoded.rejections.append(Rejection(where, str(error), *_ids_of(form, record)))


def _is_sparse(item: Json) -> bool:
    return "id" in item and all(homemade.ids_of(item))


def _ids_of(form: ModuleType, record: Json) -> tuple[str, str]:
    """The ids of a record that could not be read, by which its run is told of the gap."""
    ids = {key.removeprefix("context."): value for key, value in record.items()}
    trace_id, span_id = homemade.ids_of(ids)
    return (mlflow.hex_id(trace_id) or "" if form is mlflow else trace_id), span_id


def format_of(item: Json) -> ModuleType | None:
    found = next((form for form, shape in _candidates(tuple(item)) if foreign.fits(item, shape)), None)
    return None if found is None or homemade.states_kind(item) else found


@lru_cache(maxsize=1024)
def _may_hold_records(keys: tuple[str, ...]) -> bool:
    return bool(_candidates(keys)) or any(name in keys for name in _LISTS)


@lru_cache(maxsize=1024)
def _candidates(keys: tuple[str, ...]) -> list[tuple[ModuleType, str]]:
    return [(form, shape) for form in FORMATS for shape in form.SHAPES if foreign.may_fit(keys, shape)]


def _items(value: Any, depth: int) -> Iterator[Json]:
    """The objects in a value, out of the lists and pages around them."""
    if type(value) is list and depth:
        for each in value:
            yield from _items(each, depth - 1)
    elif type(value) is not dict:
        return
    elif format_of(value) is None:
        name = next((name for name in _LISTS if type(value.get(name)) in (list, dict)), None)
        yield from _items(value[name], depth - 1) if name and depth and "span_id" not in value else [value]
    elif all(type(column) is dict for column in value.values()) and type(value.get("name", value.get("trace"))) is dict:
        # By default, pandas writes a table by its columns.
        for row in next(iter(value.values())):
            yield {name: column.get(row) for name, column in value.items()}
    else:
        yield value
