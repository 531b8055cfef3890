"""Ctrl-C ends a command at once with one line, and leaves the store as it was before or as it would be after."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest
from support.agent_logs import Claude
from support.server import eventually
from support.spans import healthy_run, write_otlp

from spanbook.cli.main import main
from spanbook.store.embedded.tables import ParquetSnapshot

MESSAGE = "spanbook: interrupted; what was already stored is safe\n"
COMMANDS = {
    "fold": ["runs"],
    "import": ["import", "more.json"],
    "import of logs": ["import", "logs"],
    "reprice": ["reprice", "--prices", "prices.toml"],
    "prune": ["prune", "--detail", "1d"],
    "forget": ["forget", "--session", "s-1"],
    "export": ["export", "-o", "out.jsonl", "--force"],
}
STATE = "SELECT run, spans, cost_nanos, detail FROM runs ORDER BY run"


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
    if name == "fold":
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

    command = [sys.executable, "-m", "spanbook", "sql", f"SELECT count(*) FROM range({10**14}) WHERE range % 7 = 3"]
    # A test that runs in the background inherits an ignored SIGINT.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            eventually(lambda: cpu_seconds() > 2)
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30)[1], process.returncode) == (MESSAGE, 130)
        finally:
            process.kill()
