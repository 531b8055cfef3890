from collections.abc import Callable

from spanbook.dialects import genai, native
from spanbook.model.records import Span

# In order. Each changes a span in place, and leaves a kind that an earlier one has set.
DIALECTS: tuple[Callable[[Span], None], ...] = (native.translate, genai.translate)


def translate(span: Span) -> None:
    for dialect in DIALECTS:
        dialect(span)
    span.kind = span.kind or "other"
