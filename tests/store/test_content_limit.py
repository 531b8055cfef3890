"""Recorded content stops at a limit, though no command runs, and every reader says so."""

import shutil
from types import SimpleNamespace

import pytest
from support.server import Server, protobuf
from support.spans import root, tool

import spanbook
from spanbook.content import size_cap

MB = 1024 * 1024


def work(number):
    with spanbook.run("chat") as run:
        spanbook.tool(lambda: f"{number} " + "words " * 10_000)()
    return run.id


def size(home):
    return sum(file.stat().st_size for file in home.glob("content/*/*"))


def content_check(cli, code):
    return next(each for each in cli.json("doctor", code=code)["checks"] if each["name"] == "content")


@pytest.mark.slow
def test_a_program_stops_at_the_limit_says_so_and_goes_on_once_there_is_room(home, cli, monkeypatch, capfd):
    monkeypatch.setenv("SPANBOOK_CONTENT_MB", "1")
    spanbook.init("live", record=True)
    runs = [work(number) for number in range(20)]
    assert 0.7 * MB < size(home) <= MB
    assert capfd.readouterr().err.count("`content_mb`") == 1
    assert (spanbook.dropped(), cli.total()["runs"]) == (0, 20)

    assert cli.json("digest", runs[0])["content_missing"] is None
    assert "`content_mb`" in cli("digest", runs[-1]).out
    [[span]] = cli.rows(f"SELECT span_id FROM spans WHERE run = '{runs[-1]}' AND kind = 'tool'")
    assert "`content_mb`" in cli("show", runs[-1], "--span", span).out
    assert "`content_mb`" in cli.error("export", runs[-1], "--format", "recording")
    # Compressed in the table, the content takes less room.
    assert "no room" in content_check(cli, 0)["detail"]

    cli("prune", "--content", "0s")
    assert "words words" in cli("export", work(20), "--format", "recording").out


def test_content_from_before_and_from_other_processes_counts(home):
    spanbook.init("first", record=True)
    for number in range(10):
        work(number)
    (home / "content" / "tally").unlink()
    before = size(home)
    spanbook.init("second", record=True, content_mb=1)
    work(10)
    assert size(home) == before > MB


def test_content_that_was_deleted_by_hand_is_room_again(home, monkeypatch):
    monkeypatch.setattr(size_cap, "_FILES_AT_A_TIME", 3)
    spanbook.init("first", record=True)
    for number in range(10):
        work(number)
    for folder in sorted(home.glob("content/*/"))[2:]:
        shutil.rmtree(folder)
    before = size(home)
    spanbook.init("second", record=True, content_mb=1)
    work(10), work(11)
    assert size(home) > before


def test_content_leaves_the_last_of_a_disk_to_the_spans(home, cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10_000 * MB, free=400 * MB))
    spanbook.init("live", record=True)
    assert "nearly full" in cli.json("digest", work(0))["content_missing"]
    assert size(home) == 0


@pytest.mark.slow
def test_a_collector_stops_at_the_limit_and_still_takes_the_spans(home, cli):
    with Server(home, SPANBOOK_RECORD="1", SPANBOOK_CONTENT_MB="1") as server:
        spans = [root(), *(tool(f"t{n}", n, n + 1, result=f"{n} " + "words " * 10_000) for n in range(25))]
        answer = server.post(protobuf(spans))
        assert (answer.status, b"lack of room" in answer.body) == (200, True)
    digest = cli.json("digest")
    assert (digest["tool_calls"], "`content_mb`" in digest["content_missing"], size(home) <= MB) == (25, True, True)
