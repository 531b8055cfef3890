import os
import random
import signal
import subprocess
import time

import pytest
from support.cli import codes, python_command, run_python

import spanbook
from spanbook.journal import writer
from spanbook.storage import store

STUCK_IN_A_TOOL = """
    import os, sys, time, spanbook
    spanbook.init("victim")

    @spanbook.tool(side_effect="write")
    def deploy():
        spanbook.current().retry("timeout")
        if {fork} and os.fork() == 0:
            print(os.getpid(), flush=True)
        elif not {fork}:
            print(0, flush=True)
        time.sleep(60)

    with spanbook.run("release"), spanbook.step() as step:
        with spanbook.llm("gpt-4.1-mini") as call:
            call.usage(input=100, output=10)
        step.decide("deploy", "tests pass")
        deploy()
"""


@pytest.mark.parametrize("fork", [False, True], ids=["alone", "with a forked child that lives on"])
def test_a_killed_program_is_running_and_then_crashed(home, cli, fork):
    with subprocess.Popen(python_command(STUCK_IN_A_TOOL.format(fork=fork)), stdout=subprocess.PIPE) as program:
        child = int(program.stdout.readline())
        try:
            alive = cli.json("digest")
            program.kill()
            program.wait()
            dead = cli.json("digest")
        finally:
            program.kill()
            if child:
                os.kill(child, signal.SIGKILL)

    assert (alive["stop_reason"], codes(alive), alive["orphan_tool_calls"]) == ("running", ["repeated_write"], 0)
    assert (dead["stop_reason"], dead["spans"], dead["orphan_tool_calls"]) == ("crashed", 4, 1)
    assert (dead["cost"]["usd"], dead["retries"], dead["reasons"][0]["reason"]) == (0.000056, 1, "tests pass")
    assert {"abnormal_stop", "orphan_tool_call"} <= set(codes(dead))
    assert "died inside execute_tool deploy" in cli("digest").out
    assert list(home.glob("journal/*")) == []


def test_a_torn_or_damaged_journal_line_loses_no_other(home, cli):
    run_python("""
        import spanbook
        spanbook.init("torn")
        with spanbook.run("r"), spanbook.tool("t"):
            pass
    """)
    [journal] = home.glob("journal/*.jsonl")
    header, *records = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join([header, b"\x00\x00\xff\n", *records])[:-20])
    digest = cli.json("digest")
    assert (digest["stop_reason"], digest["spans"], digest["orphan_tool_calls"]) == ("crashed", 2, 0)
    assert cli.json("check")["damaged_records"] == 1


def test_a_live_writers_ingested_files_are_removed_as_it_rotates(home, cli, monkeypatch):
    monkeypatch.setattr(writer, "ROTATE_BYTES", 2000)
    monkeypatch.setattr(store, "_JOURNAL_BYTES", 9000)
    spanbook.init("rotating")
    with spanbook.run("r"):
        for _ in range(100):
            with spanbook.step():
                pass
        assert len(list(home.glob("journal/*.jsonl"))) > 10
        assert cli.json("digest")["spans"] == 101
        assert len(list(home.glob("journal/*.jsonl"))) == 2
    assert cli.json("digest")["stop_reason"] == "done"


WRITER = """
    import os, sys, time, spanbook
    from spanbook.journal import writer
    writer.ROTATE_BYTES = 20_000
    spanbook.init("writer")
    receipts = os.open(f"receipts-{os.getpid()}", os.O_WRONLY | os.O_CREAT)
    for number in range(20_000):
        with spanbook.run("r") as run:
            with spanbook.llm("m", provider="ollama") as call:
                call.usage(input=7, output=1)
                call.response(id=f"resp_{run.id}")
            with spanbook.tool("t"):
                time.sleep(0.01)
        os.write(receipts, f"{run.id}\\n".encode())
"""
FOLDER = """
    from spanbook.settings import load_settings
    from spanbook.storage.store import Store
    for _ in range(20_000):
        Store(load_settings()).refresh()
"""
READER = """
    import time
    from spanbook.settings import load_settings
    from spanbook.storage.store import Store
    store, most = Store(load_settings()), 0
    for _ in range(20_000):
        with store.read() as snapshot:
            [(runs, distinct, spans, calls)] = snapshot.rows(
                "SELECT count(*), count(DISTINCT run), coalesce(sum(spans), 0), coalesce(sum(attempts), 0) FROM runs"
            )
            time.sleep(0.02)
            assert runs == distinct and spans >= most
            assert snapshot.rows("SELECT count(*) FROM spans") == [(spans,)]
            assert snapshot.rows("SELECT count(*) FROM calls") == [(calls,)]
        most = spans
        time.sleep(0.02)
"""


@pytest.mark.slow
def test_writers_folders_and_readers_killed_at_random_lose_and_repeat_nothing(tmp_path, home, cli):
    roles = [WRITER] * 8 + [FOLDER] * 2 + [READER] * 2
    processes = [subprocess.Popen(python_command(role), stderr=subprocess.PIPE) for role in roles]
    chance = random.Random(7)

    def kill(process):
        process.kill()
        errors = process.communicate()[1]
        assert (process.returncode, errors) == (-signal.SIGKILL, b""), errors.decode()

    try:
        deadline = time.monotonic() + 60
        while not list(home.glob("segments/*.runs.parquet")) and time.monotonic() < deadline:
            time.sleep(0.05)
        for _ in range(120):
            time.sleep(chance.uniform(0.05, 0.3))
            victim = chance.choices(range(len(roles)), [1] * 8 + [3, 1, 1, 1])[0]
            kill(processes[victim])
            processes[victim] = subprocess.Popen(python_command(roles[victim]), stderr=subprocess.PIPE)
        for process in processes:
            kill(process)
    finally:
        for process in processes:
            process.kill()

    finished = {line for path in tmp_path.glob("receipts-*") for line in path.read_text().split()}
    rows = cli.rows("SELECT run, stop_reason, spans, uncached_input FROM runs")
    done = {run for run, *figures in rows if figures == ["done", 3, 7]}
    assert len(finished) > 100
    assert finished <= done
    assert len(rows) == len({row[0] for row in rows})
    assert {row[1] for row in rows if row[0] not in done} == {"crashed"}
    assert cli.json("check")["ok"]
    assert list(home.glob("journal/*.jsonl")) == []
