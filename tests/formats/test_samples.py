"""What each format version stored still opens, whole. make_sample.py wrote the samples."""

import json
import shutil
from pathlib import Path

import pytest

from spanbook.storage.parquet.manifest import FORMAT_VERSION


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def sample(request):
    return Path(__file__).with_name(f"version_{request.param}")


@pytest.fixture
def opened(sample, home, cli):
    """The id of each of its runs, by name."""
    shutil.copytree(sample / "store", home)
    return {run["name"]: run["run"] for run in cli.json("runs")["runs"]}


@pytest.mark.slow
def test_a_store_and_its_waiting_journal_give_the_answers_that_they_gave(sample, opened, cli):
    answers = json.loads((sample / "answers.json").read_text())
    assert {question: cli.rows(question) for question in answers} == answers
    assert all(answers.values())
    assert cli.json("digest", opened["crashed"])["stop_reason"] == "crashed"
    assert cli.total()["cost"]["usd"] == pytest.approx(3 * 0.001095)
    cli("audit")


@pytest.mark.slow
def test_its_content_and_recording_are_read(opened, cli):
    [[span]] = cli.rows(f"SELECT span_id FROM calls WHERE kind = 'llm' AND run = '{opened['recorded']}'")
    assert "How long?" in cli("show", opened["recorded"], "--span", span).out
    assert "Refunds take five days." in cli("export", opened["recorded"], "--format", "recording").out


@pytest.mark.slow
def test_it_can_still_be_changed(opened, cli):
    for run in opened.values():
        cli("score", run, "verdict", "fail")
    cli("forget", "--session", "recorded")
    assert cli.rows("SELECT name, verdict FROM runs ORDER BY name") == [["crashed", "fail"], ["pruned", "fail"]]
    cli("audit")


@pytest.mark.slow
def test_its_scores_can_be_withdrawn_and_do_not_come_back(sample, opened, cli):
    cli("score", opened["recorded"], "stars", "--withdraw")
    cli("import", sample / "export.jsonl")
    cli("reanalyze")
    assert cli.rows("SELECT (SELECT count(*) FROM scores), count(*) FROM annotations") == [[0, 2]]


def test_an_export_is_imported(sample, cli):
    cli("import", sample / "export.jsonl")
    assert cli.total()["tokens"]["cache_read"] == 2 * 2000
    assert cli.rows("SELECT value FROM scores WHERE name = 'stars'") == [[4]]
