"""`spanbook run` where little or nothing can be written: the program runs, and the closing line is true."""

import json
import os
import resource
import sys
from types import SimpleNamespace

import pytest
from support.cli import python_command
from support.receiver import Receiver
from support.wire import traced

from spanbook.sdk.launcher import handover

PROGRAMS = {
    "plain": "import spanbook; spanbook.tool('work').start().end(); print('ran'); raise SystemExit(3)",
    "own run": "import spanbook\nwith spanbook.run('r'), spanbook.tool('work'): print('ran')\nraise SystemExit(3)",
    "killed": "import os, spanbook\nwith spanbook.run('r'): print('ran', flush=True); os._exit(3)",
}


def full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


@pytest.fixture
def receiver(monkeypatch):
    receiver = Receiver().start()
    monkeypatch.setenv("SPANBOOK_ENDPOINT", receiver.url)
    monkeypatch.setenv("SPANBOOK_EXIT_SECONDS", "20")
    yield receiver
    receiver.close()


@pytest.fixture(params=["no store", "no room anywhere"])
def run(request, tmp_path, monkeypatch):
    """Returns the closing line."""
    if request.param == "no store":
        (tmp_path / "file").touch()
        monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / "file" / "store"))
    elif sys.platform != "linux":
        pytest.skip("without a temporary folder, only Linux is traced")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def run(name, *flags):
        limit = None if request.param == "no store" else full_disk
        finished = traced(*python_command(PROGRAMS[name]), code=3, flags=flags, preexec_fn=limit)
        assert finished.stdout == "ran\n"
        return finished.stderr.splitlines()[-1]

    return run


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_run_is_named_that_was_not_stored(name, run):
    line = run(name)
    assert line.startswith("spanbook: nothing was stored: cannot write to ")
    assert "digest" not in line and "delivered" not in line


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "own run"])
def test_the_endpoint_gets_it_all(name, run, receiver):
    closing = json.loads(run(name, "--json"))
    assert (closing["run"], closing["is_delivered"]) == (None, True)
    assert [each.split()[0] for each in receiver.names()] == ["execute_tool", "invoke_agent"]


def test_delivery_is_not_claimed_for_a_process_that_was_killed(run, receiver):
    assert run("killed").endswith("not every span is known to be delivered")


@pytest.mark.slow
def test_the_commands_run_is_delivered_once_and_not_also_as_crashed(receiver):
    traced(*python_command("import spanbook; spanbook.tool('work').start().end()"))
    assert [span.status.code == 2 for span in receiver.spans()] == [False, False]


def test_a_store_that_fills_is_said_to_hold_a_part(cli):
    source = """
        import resource, spanbook
        with spanbook.run("r"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
            for _ in range(20):
                spanbook.span("work").start().end()
    """
    line = traced(*python_command(source)).stderr.splitlines()[-1]
    assert "only a part was stored" in line
    assert cli.json("digest", line.split()[-1])["name"] == "r"


@pytest.fixture
def no_temporary_folder(monkeypatch):
    """`tempfile` then comes to its last resort."""
    monkeypatch.setattr(handover, "tempfile", SimpleNamespace(gettempdir=os.getcwd))
    monkeypatch.delenv("TMPDIR", raising=False)


@pytest.mark.skipif(sys.platform != "linux", reason="the pipe is reached through /proc")
def test_without_a_temporary_folder_children_are_traced_and_no_secret_is_in_a_variable(no_temporary_folder, cli):
    with open("spanbook.toml", "w") as file:
        file.write('key = "a-key-that-stays-secret"')
    child = "import spanbook; spanbook.tool('inner').start().end()"
    source = f"""
        import os, subprocess, sys
        from spanbook.sdk import process
        assert "stays-secret" in process.active.settings.key
        assert not any("stays-secret" in value for value in os.environ.values())
        os.closerange(3, 4096)
        subprocess.run([sys.executable, "-c", {child!r}], check=True)
    """
    with open("agent.py", "w") as file:
        file.write(python_command(source)[-1])
    assert "recorded; next" in cli("run", "--", sys.executable, "agent.py").err
    digest = cli.json("digest")
    assert (digest["stop_reason"], digest["tool_calls"]) == ("done", 1)


def test_with_no_way_to_trace_it_the_program_still_runs(no_temporary_folder, monkeypatch, cli):
    monkeypatch.setattr(handover, "_through_pipe", handover._through_folder)
    outcome = cli("run", "--", sys.executable, "-c", "print('ran'); raise SystemExit(3)", code=3)
    assert outcome.out == "ran\n"
    assert "nothing was stored: cannot make a temporary folder" in outcome.err


def test_the_program_runs_while_clickhouse_is_down(monkeypatch, cli, home):
    pytest.importorskip("clickhouse_connect")
    down = Receiver()
    monkeypatch.setenv("SPANBOOK_STORE", down.url.replace("http", "clickhouse") + "/traces")
    outcome = cli("run", "--", sys.executable, "-c", "print('ran')")
    down.close()
    assert outcome.out == "ran\n"
    assert "the store's key could not be fetched" in outcome.err
    assert not (home / "key").exists()
