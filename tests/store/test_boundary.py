"""Nothing above storage/ knows how the rows are kept. pyproject.toml says the same of imports."""

import ast
import re
from pathlib import Path

import pytest

import spanbook

SOURCE = Path(spanbook.__file__).parent
CALLERS = ("book", "features", "ingest", "interfaces", "questions", "testing.py")
INTERNALS = {"manifest", "engine", "segments", "segments_of", "write_rows", "write_selected", "writing", "full_rows"}
# The column that names a row's segment.
SELECTS_FILE = re.compile(r"(SELECT|BY|DISTINCT|,) file\b.*\b(FROM|LIMIT)\b|GROUP BY file\b")


def uses_of_internals(source):
    for node in ast.walk(ast.parse(source)):
        is_attribute = isinstance(node, ast.Attribute) and node.attr in INTERNALS
        if is_attribute or (isinstance(node, ast.Constant) and SELECTS_FILE.search(str(node.value))):
            yield node.lineno


@pytest.mark.slow
def test_no_caller_uses_segments_or_the_manifest():
    paths = [path for path in SOURCE.rglob("*.py") if path.relative_to(SOURCE).parts[0] in CALLERS]
    assert len(paths) > 100
    assert [f"{path}:{line}" for path in paths for line in uses_of_internals(path.read_text())] == []


def test_a_use_is_noticed():
    assert list(uses_of_internals("store.manifest()\nrows('SELECT run, file FROM runs')\nproblem.file")) == [1, 2]
