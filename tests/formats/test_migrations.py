"""A store of an earlier format is read as it is, and takes today's format with its first change."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.spans import healthy_run, tool, write_otlp

from spanbook.analysis.summary import summarise
from spanbook.settings import Settings
from spanbook.storage import analysing
from spanbook.storage.parquet import appending, segments
from spanbook.storage.parquet.manifest import FORMAT_VERSION, read_manifest, write_manifest
from spanbook.storage.schema import column_names
from spanbook.storage.store import Store

SAMPLE = Path(__file__).with_name("version_1")
ANSWERS = json.loads((SAMPLE / "answers.json").read_text())
EVERYTHING = "SELECT * FROM runs WHERE name = 'recorded'"


@pytest.fixture
def old(home):
    """With no journal waiting, so that a question changes nothing."""
    shutil.copytree(SAMPLE / "store", home, ignore=shutil.ignore_patterns("journal"))
    manifest = read_manifest(str(home))
    manifest.cursors = {}
    write_manifest(str(home), manifest)


def test_a_question_leaves_the_format_and_migrate_rewrites_no_rows(old, home, cli):
    shutil.rmtree(home / "content")  # which any command would move into its table
    files, answer = set(home.glob("segments/*")), cli.json("sql", EVERYTHING)
    assert answer["columns"] == column_names()["runs"]
    assert read_manifest(str(home)).version == 1
    assert cli.json("migrate") == {"migrated": True, "version": FORMAT_VERSION}
    assert read_manifest(str(home)).version == FORMAT_VERSION
    assert (set(home.glob("segments/*")), cli.json("sql", EVERYTHING)) == (files, answer)
    assert cli("migrate").out == "There is nothing to migrate.\n"


@pytest.mark.slow
def test_old_and_new_rows_are_read_and_merged_together(old, home, cli, tmp_path, monkeypatch):
    answer = cli.rows(EVERYTHING)
    cli("import", write_otlp(tmp_path / "new.json", healthy_run()))
    assert (cli.rows(EVERYTHING), cli.total()["runs"]) == (answer, 3)
    monkeypatch.setattr(segments, "MERGE_WIDTH", 2)
    cli("score", "last", "stars", "1")
    assert not [each for each in read_manifest(str(home)).segments if "runs" in each.lacks]
    assert cli.rows(EVERYTHING) == answer


@pytest.mark.slow
def test_a_run_of_version_1_gains_appended_spans(old, home, cli, monkeypatch):
    monkeypatch.setattr(appending, "SMALL_RUN", 0)
    [[run, spans]] = cli.rows("SELECT run, spans FROM runs WHERE name = 'recorded'")
    store = Store(Settings(home=str(home)), lambda: time.time_ns() + 600 * 10**9)
    store.add([tool("late", 1, 2, trace=run)])
    counts = f"SELECT behind, spans, (SELECT count(*) FROM spans WHERE run = '{run}') FROM runs WHERE run = '{run}'"
    assert cli.rows(counts) == [[True, spans, spans + 1]]
    store.catch_up()
    assert cli.rows(counts) == [[False, spans + 1, spans + 1]]


def test_a_store_with_a_column_of_a_later_release_is_refused(old, home, cli):
    cli("migrate")
    manifest = read_manifest(str(home))
    manifest.columns["runs"].append("mood")
    write_manifest(str(home), manifest)
    assert "the column runs.mood, from a newer Spanbook" in cli.error("runs")


def test_the_date_of_an_old_manifest_shows_a_clock_that_has_leapt(old, home, cli):
    os.utime(home / "manifest.json", (1_000_000_000,) * 2)
    assert "the clock leapt" in cli("prune", "--summaries", "1s", code=1).out
    assert cli.total()["runs"] == 2


def test_migrate_makes_no_store_where_there_is_none(home, cli):
    assert not cli.json("migrate")["migrated"]
    assert not home.exists()


@pytest.mark.slow
def test_reanalyze_gives_todays_findings_and_keeps_the_prices(cli, tmp_path, monkeypatch):
    spans = [*healthy_run(stop_reason="max_steps"), *healthy_run("cd" * 16)]
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(analysing, "summarise", lambda *given: replace(summarise(*given), codes=[]))
        cli("import", write_otlp(tmp_path / "in.json", spans))
    cost = cli.total()["cost"]
    assert cli.rows("SELECT count(*) FROM runs WHERE len(codes) > 0") == [[0]]
    assert cli.json("reanalyze") == {"runs": 2, "changed": 1, "without_spans": 0, "sessions": 0}
    assert cli.rows("SELECT codes FROM runs WHERE len(codes) > 0") == [[["abnormal_stop"]]]
    assert (cli.total()["cost"], cli.json("reanalyze")["changed"]) == (cost, 0)


def test_a_digest_says_that_waste_is_unchecked_until_the_run_is_analysed_again(cli, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(analysing, "summarise", lambda *given: replace(summarise(*given), waste=None))
        cli("import", write_otlp(tmp_path / "in.json", healthy_run()))
    assert [gap["check"] for gap in cli.json("digest")["unchecked"]] == ["waste"]
    cli("reanalyze")
    assert cli.json("digest")["unchecked"] == []


def test_reanalyze_says_which_runs_it_could_not_reach(old, cli):
    assert "Left 1 run alone, whose spans are deleted" in cli("reanalyze").out
    assert cli.total()["cost"]["usd"] == pytest.approx(2 * 0.001095)


def test_a_copy_of_it_on_clickhouse_gives_the_same_answers(clickhouse, home, cli, monkeypatch):
    shutil.copytree(SAMPLE / "store", home)
    answer = cli.rows(EVERYTHING)
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.single_url)
    cli("copy")
    assert cli.rows(EVERYTHING) == answer
    assert {question: cli.rows(question) for question in ANSWERS} == ANSWERS
