"""The `spanbook.*` attributes, which any sender may set."""

from spanbook.model import attrs
from spanbook.model.records import KINDS, Span
from spanbook.model.values import as_count, as_flag, as_list, as_structure, as_text

_FIELD_ATTRIBUTES = frozenset(attrs.RECORD_FIELDS.values())


def translate(span: Span) -> None:
    attributes = span.attributes
    kind = attributes.pop(attrs.KIND, None)
    if isinstance(kind, str) and (kind := kind.strip().lower()) in KINDS:
        span.kind = kind
    if attrs.DEPENDS_ON in attributes:
        given = as_structure(attributes[attrs.DEPENDS_ON])
        ids = given.split(",") if isinstance(given, str) else as_list(given)
        attributes[attrs.DEPENDS_ON] = [text for each in ids if (text := _span_id(each))]
    if not _FIELD_ATTRIBUTES.isdisjoint(attributes):
        fields = {field: attributes.pop(name, None) for field, name in attrs.RECORD_FIELDS.items()}
        span.run = as_text(fields["run"]) or ""
        span.revision = revision if type(revision := fields["revision"]) is int and 0 <= revision < 2**63 else 0
        span.resolution_ns = as_count(fields["resolution_ns"]) or 0
        span.abandoned = bool(as_flag(fields["abandoned"]))


def _span_id(value: object) -> str:
    text = (as_text(value) or "").strip()
    return text.lower() if all(character in "0123456789abcdefABCDEF" for character in text) else text
