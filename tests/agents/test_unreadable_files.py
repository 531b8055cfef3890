"""Each log that cannot be read is named, and costs no other session."""

import gzip
import os

import pytest
from support.agent_logs import LONG_AGO, Claude

from spanbook.ingest.coding_agents import lines


def test_every_file_that_cannot_be_read_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder := tmp_path / "claude"))
    (log := Claude(folder)).ask()
    log.answer()
    cut = [Claude(folder, file="{session}.jsonl.gz").path for _ in range(3)]
    for path in cut:
        path.write_bytes(gzip.compress(log.path.read_bytes())[:-40])
    warnings = cli("usage", "--logs").err
    assert all(str(path) in warnings for path in cut)
    assert cli.json("usage", "--logs")["total"]["llm_calls"] == 1


def age(path):
    os.utime(path, (LONG_AGO, LONG_AGO))


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    (log := Claude(tmp_path / "claude")).ask()
    log.answer()
    return log


@pytest.mark.slow
@pytest.mark.parametrize("whole_lines", [0, 500], ids=["from its start", "further on"])
def test_the_bill_is_a_lower_bound_while_a_log_cannot_be_read(cli, log, tmp_path, whole_lines):
    cli("import")
    cut = Claude(tmp_path / "claude", file="{session}.jsonl.gz").path
    cut.write_bytes(gzip.compress(log.path.read_bytes() * (whole_lines + 1))[:-40])
    for report in (cli.json("usage"), cli.json("usage"), cli.json("usage", "--logs")):
        assert report["total"]["cost"]["at_least"]
        assert report["notes"] == ["1 log of a coding agent could not be read, so spend is at least what is shown."]
    assert not cli.json("usage", "--service", "shop")["total"]["cost"]["at_least"]
    cut.unlink()
    assert not cli.json("usage")["total"]["cost"]["at_least"]


@pytest.mark.slow
def test_a_half_written_line_is_named_once_its_agent_has_stopped_writing(cli, log, monkeypatch):
    log.answer()
    whole = log.path.read_bytes()
    log.path.write_bytes(whole[:-100])
    assert cli("import").err == ""
    assert not cli.json("usage")["total"]["cost"]["at_least"]
    monkeypatch.setattr(lines, "_WRITING_SECONDS", 0)
    assert f"{log.path}, line 3: the last line was only half written" in cli("usage").err
    assert cli.json("usage")["total"]["cost"]["at_least"]
    log.path.write_bytes(whole)
    total = cli.json("usage")["total"]
    assert (total["llm_calls"], total["cost"]["at_least"]) == (2, False)


def test_an_empty_log_is_named_once_unless_it_is_new(cli, log, tmp_path):
    (empty := Claude(tmp_path / "claude").path).touch()
    assert cli("import").err == ""
    age(empty)
    assert f"{empty}, all of it: it is empty" in cli("usage").err
    assert cli("usage").err == ""
    assert str(empty) in cli("usage", "--logs").err


def test_lines_that_end_with_cr_alone_are_named_with_the_cure(cli, log):
    log.path.write_bytes(log.path.read_bytes().replace(b"\n", b"\r"))
    answer = cli("usage", "--logs")
    assert f"{log.path}, line 1: its lines end with CR alone; save it with LF" in answer.err
    assert "could not be read" in answer.out and "--finding" not in answer.out
