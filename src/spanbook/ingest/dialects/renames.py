"""What the dialects make of an attribute's name."""

from spanbook.ingest.dialects.translate import DIALECTS, translate_records
from spanbook.model.records import Span

_PROBE = "probe"


def names_for(theirs: str) -> set[str]:
    """The names under which this attribute may be stored, found by translating a span of each dialect that has it."""
    spans = (
        Span("", "", None, "", "", 0, dict.fromkeys(dialect.MARKS, "") | {theirs: _PROBE}, resource={theirs: _PROBE})
        for dialect in DIALECTS
    )
    return {
        name
        for record in translate_records(spans)
        if isinstance(record, Span)
        for name, value in (*record.attributes.items(), *record.resource.items())
        if value == _PROBE
    }
