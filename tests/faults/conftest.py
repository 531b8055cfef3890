import pytest
from support.spans import healthy_run, hex_id, write_otlp

import spanbook


@pytest.fixture
def stored(tmp_path, cli):
    """Three runs in a segment."""
    spans = [span for name in "abc" for span in healthy_run(hex_id(name, 16))]
    cli("import", write_otlp(tmp_path / "stored.json", spans))


@pytest.fixture
def pending():
    """Writes one more run, of $0.40, which waits in a journal."""

    def write():
        spanbook.init("job")
        with spanbook.run("pending"), spanbook.llm("gpt-4.1-mini") as call:
            call.usage(input=1_000_000, output=0)
        spanbook.shutdown()

    return write
