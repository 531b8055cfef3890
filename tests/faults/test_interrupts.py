"""Ctrl-C ends a command at once with one line, and leaves the store as it was before or as it would be after."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
from support.agent_logs import Claude
from support.cli import run_python
from support.server import eventually
from support.spans import healthy_run, write_otlp

from spanbook.interfaces.cli.main import main
from spanbook.storage.parquet.tables import ParquetSnapshot

MESSAGE = "spanbook: interrupted; what was already stored is safe\n"
COMMANDS = {
    "ingest": ["runs"],
    "import": ["import", "more.json"],
    "import of logs": ["import", "logs"],
    "reprice": ["reprice", "--prices", "prices.toml"],
    "prune": ["prune", "--detail", "1d"],
    "forget": ["forget", "--session", "s-1"],
    "export": ["export", "-o", "out.jsonl", "--force"],
}
STATE = "SELECT run, spans, cost_nanos, detail FROM runs ORDER BY run"


@contextmanager
def started(*arguments):
    def heed_ctrl_c():  # a test that runs in the background inherits an ignored one
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "spanbook", *arguments]
    with subprocess.Popen(command, **pipes, text=True, preexec_fn=heed_ctrl_c, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
    return process.wait(60), process.stderr.read()


def interrupt_at(step, patch):
    """The steps are queries, syncs and renames."""
    steps = count()

    def counted(function):
        def call(*arguments):
            if next(steps) == step:
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    for owner, name in ((os, "fsync"), (os, "replace"), (ParquetSnapshot, "with_views")):
        patch.setattr(owner, name, counted(getattr(owner, name)))


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_that_is_interrupted_at_any_step_can_be_run_again(name, stored, pending, home, cli, capfd, tmp_path):
    cli("import", write_otlp(tmp_path / "session.json", healthy_run("cd" * 16, session="s-1")))
    write_otlp(tmp_path / "more.json", healthy_run())
    Claude(tmp_path / "logs").answer()
    (tmp_path / "prices.toml").write_text('[models."gpt-4.1-mini"]\ninput = 1\noutput = 1\n')
    if name == "ingest":
        pending()
    before = shutil.copytree(home, tmp_path / "before")
    cli(*COMMANDS[name])
    after = cli.rows(STATE)
    for step in count(0, 4):
        shutil.rmtree(home)
        shutil.copytree(before, home)
        with pytest.MonkeyPatch.context() as patch:
            interrupt_at(step, patch)
            code = main(COMMANDS[name])
        if code == 0:
            break
        assert (code, capfd.readouterr().err) == (130, MESSAGE)
        assert cli.total()["runs"] >= 3
        main(COMMANDS[name])
        assert (cli.rows(STATE), cli.json("audit")["ok"]) == (after, True)
    assert step > 0


def test_duckdbs_own_word_for_it_is_understood(stored, cli, monkeypatch):
    def interrupted(*arguments):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr(ParquetSnapshot, "with_views", interrupted)
    assert cli("stats", code=130).err == MESSAGE


@pytest.mark.slow
def test_a_long_query_stops_at_once():
    def cpu_seconds():
        with open(f"/proc/{process.pid}/stat") as stat:
            return int(stat.read().split()[13]) / os.sysconf("SC_CLK_TCK")

    with started("sql", f"SELECT count(*) FROM range({10**14}) WHERE range % 7 = 3") as process:
        eventually(lambda: cpu_seconds() > 2)
        assert press_ctrl_c(process) == (130, MESSAGE)


@pytest.mark.slow
def test_the_mcp_server_stops_though_its_input_is_open():
    pytest.importorskip("mcp")
    with started("mcp") as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert process.stdout.readline()
        assert press_ctrl_c(process) == (-signal.SIGINT, "")


@pytest.mark.slow
def test_a_server_stops_quietly_while_its_worker_is_still_loading():
    def worker_is_loading():
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        workers = [child for child in children if "http.worker" in Path(f"/proc/{child}/cmdline").read_text()]
        return any("msgspec" in Path(f"/proc/{child}/maps").read_text() for child in workers)

    with started("serve", "--port", "0", "--no-grpc") as process:
        eventually(worker_is_loading)
        assert press_ctrl_c(process)[1] in ("", MESSAGE)


def test_an_interrupt_while_the_commands_load_is_one_line_too():
    source = """
        import sys
        from spanbook.interfaces.cli.main import main

        class Interrupting:
            def find_spec(self, name, *arguments):
                if name == "spanbook.features.shared.options":
                    raise KeyboardInterrupt

        sys.meta_path.insert(0, Interrupting())
        print(main(["runs"]))
    """
    finished = run_python(source)
    assert (finished.stdout, finished.stderr) == ("130\n", MESSAGE)
