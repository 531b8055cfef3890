"""`spanbook.open`, and its tables."""

import inspect
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import numpy
import pytest
from support.asking import HEALTHY, LOOPING
from support.cli import run_python
from support.manual import blocks
from support.spans import T0

import spanbook
from spanbook.book.table import Table
from spanbook.features.shared.discovery import operations


@pytest.fixture
def book(filled):
    return spanbook.open(filled)


@pytest.mark.slow
def test_each_method_gives_the_answer_of_its_command_and_a_table_of_its_rows(book, examples):
    rows = {name: kind.rows for name, kind in operations().items()}
    for name, parameters, printed in examples:
        assert json.loads(msgspec.json.encode(getattr(book, name)(**parameters))) == printed
        if rows[name]:
            assert len(getattr(book.tables, name)(**parameters)) == len(printed[rows[name]])


def test_a_program_reads_and_scores_what_it_has_just_recorded():
    book = spanbook.open()
    assert book.runs().total == 0
    spanbook.init("svc")
    with spanbook.run("mine") as run, spanbook.tool("t"):
        pass
    book.score(run.id, "verdict", False)
    assert [book.score(run.id, "note", value).label for value in ("007", "nan", 7)] == ["007", "nan", None]
    assert (book.digest().name, book.digest(run.id).verdict) == ("mine", "fail")


@pytest.mark.slow
def test_parameters_are_checked_and_take_python_values(book, tmp_path):
    assert book.runs(since=datetime(2026, 9, 21, 16, tzinfo=UTC)).total == 8
    assert book.runs(limit=2, offset=1).runs == book.runs(limit=3).runs[1:]
    assert [group.by for group in book.stats(("release",), slice="pay").groups] == [
        {"release": "v1"},
        {"release": "v2"},
    ]
    assert book.gate(book.diagnose("v1", "v2").tasks).ok is False
    assert "release" in inspect.signature(book.runs).parameters
    with pytest.raises(spanbook.SpanbookError, match="relase"):
        book.runs(relase="v1")
    with pytest.raises(spanbook.SpanbookError, match="limit"):
        book.runs(limit=-1)
    with pytest.raises(spanbook.NotFound):
        book.digest("ffff")
    with pytest.raises(spanbook.NotFound, match="no store"):
        spanbook.open(tmp_path / "misspelt")


@pytest.mark.slow
def test_a_notebooks_own_types_are_taken_or_named(book):
    class Timestamp(datetime):
        pass

    assert book.runs(since=Timestamp(2026, 9, 21, 16, tzinfo=UTC)).total == 8
    assert len(book.runs(limit=numpy.int64(2)).runs) == 2
    for zone, name in [
        (UTC, "UTC"),
        (timezone(timedelta(hours=12)), "+12:00"),
        (ZoneInfo("Asia/Taipei"), "Asia/Taipei"),
    ]:
        assert book.stats("hour", tz=zone) == book.stats("hour", tz=name)
    for tasks, cause in [
        (Path("tasks.toml"), "give the text"),
        ("tasks.toml", "not its name"),
        (object(), "type object"),
    ]:
        with pytest.raises(spanbook.SpanbookError, match=cause):
            book.gate(tasks)


def test_threads_share_a_book(book):
    wanted = [LOOPING, HEALTHY] * 4
    with ThreadPoolExecutor(4) as threads:
        assert [digest.run for digest in threads.map(book.digest, wanted)] == wanted


@pytest.mark.slow
def test_a_table_has_its_columns_without_rows_and_says_what_it_leaves_out(book):
    assert book.tables.runs(release="none").columns == book.tables.runs().columns
    assert book.tables.stats("release", release="none").columns == book.tables.stats("release").columns
    assert "18 match" in repr(book.tables.runs(limit=2))
    [row] = book.tables.stats("release", release="v1")
    assert (row["by.release"], row["success.passed"], row["ttft.model"]) == ("v1", 8, None)
    assert sum(book.tables.overview()["metrics.runs"]) == 18


def test_a_notebook_shows_recorded_text_as_text():
    table = Table(["<i>", "<i>"], [["<script>\x1b[2J", "x" * 10_000]] * 1000)
    assert table.columns == ["<i>", "<i>_"]
    for shown in (repr(table), table._repr_html_()):
        assert "\x1b" not in shown and len(shown) < 4000
        assert "The first 20 of 1,000 rows" in shown
    assert not re.search("<i>|<script", table._repr_html_())


@pytest.mark.slow
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_a_data_frame_keeps_exact_numbers_and_unknowns(book, examples, library):
    pytest.importorskip("pyarrow" if library == "arrow" else library, reason="needs the `clients` extra")

    def rows(table):
        frame = getattr(table, f"to_{library}")()
        assert frame.shape == (len(table), len(table.columns))
        return {"pandas": lambda: frame.to_dict("records"), "polars": lambda: frame.to_dicts()}.get(
            library, lambda: frame.to_pylist()
        )()

    mixed = book.sql(f"""FROM (VALUES ({T0 + 1}, '1'::JSON, ['a']), (NULL, '"one"', NULL)) AS t(ns, mixed, texts)""")
    assert rows(mixed) == [{"ns": T0 + 1, "mixed": "1", "texts": ["a"]}, {"ns": None, "mixed": '"one"', "texts": None}]
    runs = book.tables.runs()
    for column in ("run", "release", "findings", "started", "ended", "duration_ms", "tokens.output", "cost.usd"):
        assert [row[column] for row in rows(runs)] == runs[column]
    assert rows(book.tables.runs(release="none")) == []
    assert len(rows(book.sql("FROM spans"))) == 74
    for name, parameters, _ in examples:
        if name not in ("span", "waterfall"):
            rows(getattr(book.tables, name)(**parameters))


@pytest.mark.slow
def test_the_manuals_example_runs(filled, monkeypatch):
    pytest.importorskip("pandas", reason="needs the `clients` extra")
    monkeypatch.setenv("SPANBOOK_HOME", str(filled))
    [source] = blocks("docs/api.md", "python")
    assert "find was called 4 times" in run_python(source).stdout


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(spanbook.SpanbookError, match="pip install polars"):
        Table(["a"], []).to_polars()


def test_importing_loads_only_msgspec_and_leaves_the_built_in_open():
    source = """
        import builtins, sys
        import msgspec
        before = set(sys.modules)
        from spanbook import *
        assert open is builtins.open
        print(*{name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)
    """
    assert run_python(source).stdout.split() == ["spanbook"]


@pytest.mark.slow
def test_a_type_checker_knows_parameters_and_answers():
    pytest.importorskip("mypy", reason="needs the `lint` extra")
    Path("user.py").write_text(
        "import spanbook\nbook = spanbook.open()\n"
        "reveal_type(book.digest('last').cost.usd)\nreveal_type(book.tables.runs(limit=1))\nbook.logs(levl='1')\n"
    )
    said = subprocess.run([sys.executable, "-m", "mypy", "user.py"], capture_output=True, text=True).stdout
    assert re.search(r'float \| None.*\n.*table\.Table.*\n.*Unexpected keyword argument "levl"', said), said
    assert "Found 1 error" in said
