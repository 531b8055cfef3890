"""The program may close or replace any descriptor. Its files stay whole, and so does the record."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.cli import python_command, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

TAKEOVERS = {
    "low": "os.closerange(3, 256)",
    "all": "os.closerange(3, 65536)",
    # Each number that was open becomes the program's own file, which is written at exit.
    "dup2": """
numbers = [int(name) for name in os.listdir("/proc/self/fd") if int(name) > 2]
mine = os.open("mine", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
for number in set(numbers) - {mine}:
    os.dup2(mine, number)
    taken.append(number)
""",
}

PROGRAM = """
import gc, os, sqlite3, sys, spanbook
spanbook.init("daemon")
taken = []
with spanbook.run("r"):
    spanbook.tool("before").start().end()
    assert spanbook.flush()
    exec(sys.argv[1])
    database = sqlite3.connect("data.db")
    database.executescript("CREATE TABLE t(a); INSERT INTO t VALUES (1)")
    print(flush=True)
    input()
    spanbook.tool("after").start().end()
assert spanbook.flush() and spanbook.dropped() == 0
spanbook.shutdown()
gc.collect()
for number in taken:
    os.write(number, b".")
database.executescript("INSERT INTO t VALUES (2)")
print(len(taken))
"""


def take_over(how, cli):
    """Runs the program, and checks its files and its run, both while it waits and afterwards."""
    command = [*python_command(PROGRAM), TAKEOVERS[how]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        program.stdout.readline()
        assert cli.json("digest")["stop_reason"] == "running"
        taken = int(program.communicate("\n", 60)[0])
    assert program.returncode == 0
    with closing(sqlite3.connect("data.db")) as database:
        assert database.execute("SELECT a FROM t").fetchall() == [(1,), (2,)]
    if how == "dup2":
        with open("mine") as mine:
            assert taken >= 2
            assert mine.read() == "." * taken
    digest = cli.json("digest")
    assert (digest["stop_reason"], digest["tool_calls"]) == ("done", 2)


@pytest.mark.parametrize("how", TAKEOVERS)
def test_a_program_that_takes_our_descriptors_keeps_its_files_and_its_run(how, cli):
    take_over(how, cli)


@pytest.mark.slow
def test_threads_lose_nothing_while_files_rotate(cli):
    run_python("""
        import threading, spanbook
        from spanbook.sdk import process
        spanbook.init("threads")
        process.active.journal.rotate_bytes = 2000
        def work():
            for _ in range(300):
                spanbook.tool("t").start().end()
        with spanbook.run("r"):
            threads = [threading.Thread(target=work) for _ in range(4)]
            [each.start() for each in threads]
            [each.join() for each in threads]
        assert spanbook.dropped() == 0
    """)
    assert cli.json("digest")["tool_calls"] == 1200


@pytest.mark.slow
@pytest.mark.parametrize("leave", ["os._exit(0)", "sys.exit(0)"])
def test_a_daemon_carries_on_the_run_that_it_forked_in(leave, cli):
    source = f"""
        import os, sys, time, spanbook
        spanbook.init("daemon")
        with spanbook.run("r") as run, spanbook.step("serve"):
            if os.fork():
                {leave}
            os.setsid()
            between = os.getpid()
            if os.fork():
                {leave}
            while os.getppid() == between:
                time.sleep(0.01)
            os.closerange(3, 65536)
            input()
            spanbook.tool("work").start().end()
            print(flush=True)
            input()
            run.finish("max_steps", verdict="fail")
    """
    with subprocess.Popen(python_command(source), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as program:
        program.wait(60)
        os.write(program.stdin.fileno(), b"\n")
        program.stdout.readline()
        assert cli.json("digest")["stop_reason"] == "running"
        program.communicate(b"\n", 60)
    digest = cli.json("digest")
    assert (digest["stop_reason"], digest["verdict"], digest["tool_calls"]) == ("max_steps", "fail", 1)


@pytest.mark.slow
def test_closerange_waits_for_the_thread_that_records_large_content():
    run_python("""
        import os, spanbook
        from spanbook.sdk import backlog
        spanbook.init("large", record=True)
        with spanbook.run("r", request="some words, 7 " * 200_000):
            assert backlog.is_busy()
            os.closerange(3, 256)
            assert not backlog.is_busy()
    """)


def test_a_signal_handler_may_record_while_the_first_file_is_being_opened(cli):
    run_python("""
        import faulthandler, signal, spanbook
        from spanbook import descriptors
        faulthandler.dump_traceback_later(20, exit=True)
        spanbook.init("signals")
        signal.signal(signal.SIGUSR1, lambda *_: spanbook.log("signalled"))
        map_file = descriptors._map
        descriptors._map = lambda number: signal.raise_signal(signal.SIGUSR1) or map_file(number)
        with spanbook.run("r"):
            pass
        assert spanbook.dropped() == 0
    """)
    assert cli.rows("SELECT (SELECT count(*) FROM logs), (SELECT count(*) FROM spans)") == [[1, 1]]


@pytest.mark.parametrize("how", TAKEOVERS)
def test_the_way_of_other_systems_harms_nothing_and_loses_nothing(how, cli):
    elsewhere = "import sys, spanbook.files; sys.platform = 'darwin'; import spanbook.descriptors as d, importlib"
    reloaded = "importlib.reload(d); import spanbook.journal.writer as w; importlib.reload(w); sys.platform = 'linux'"
    rebound = "import spanbook.sdk.tracer as t; t.JournalWriter = w.JournalWriter; d._map = lambda number: None"
    command = [*python_command(f"{elsewhere}; {reloaded}; {rebound}\n{PROGRAM}"), TAKEOVERS[how]]
    assert subprocess.run(command, input=b"\n", capture_output=True, timeout=60).returncode == 0
    digest = cli.json("digest")
    assert (digest["stop_reason"], digest["tool_calls"]) == ("done", 2)
