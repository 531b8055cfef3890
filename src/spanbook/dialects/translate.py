from collections.abc import Callable, Iterable, Iterator

from spanbook.dialects import genai, native
from spanbook.model.records import Record, Span

# In order. Each changes a span in place, and leaves a kind that an earlier one has set.
DIALECTS: tuple[Callable[[Span], None], ...] = (native.translate, genai.translate)


def translate_records(records: Iterable[Record]) -> Iterator[Record]:
    """Each record in our terms, changed in place. One may give several records, or none."""
    for record in records:
        if isinstance(record, Span):
            translate(record)
        yield record


def translate(span: Span) -> None:
    for dialect in DIALECTS:
        dialect(span)
    span.kind = span.kind or "other"
