"""`spanbook run`, as a user would type it."""

import json
import os
import pty
import signal
import subprocess
import sys
import venv

import pytest
from support.cli import codes
from support.leaks import API_KEY, leaks
from support.model_server import Turn
from support.server import Server
from support.wire import SPANBOOK_RUN, script, traced


@pytest.fixture
def program(tmp_path):
    return lambda source: script(tmp_path / "agent.py", source)


@pytest.mark.slow
def test_the_process_is_the_run_and_the_streams_are_the_programs(program, model, cli):
    command = program("""
        import sys, time
        time.sleep(1.1)  # as slow imports do
        ask(), ask()
        print(sys.stdin.read().upper(), sys.argv[1:])
        print("careful", file=sys.stderr)
    """)
    finished = traced(*command, "--record", "--", "-h", input="hello")
    digest = cli.json("digest")
    assert finished.stdout == "HELLO ['--record', '--', '-h']\n"
    assert finished.stderr == f"careful\nspanbook: recorded; next: spanbook digest {digest['run'][:12]}\n"
    assert (digest["service"], digest["stop_reason"], digest["llm_calls"], digest["spans"]) == ("agent", "done", 2, 3)
    assert (codes(digest), digest["request"]) == (["unpriced_model"], None)


@pytest.mark.slow
def test_a_programs_own_runs_stand_alone_with_its_settings(program, model, cli, tmp_path):
    command = program("""
        import spanbook
        spanbook.init(service="support", release="7")
        with spanbook.run("refund"):
            ask()
    """)
    store = tmp_path / "other store"
    finished = traced(*command, flags=["--record", "--home", store])
    assert finished.stderr.endswith(f"--home '{store}'\n")
    assert len(cli.json("runs", "--home", store)["runs"]) == 1
    digest = cli.json("digest", "--home", store)
    assert (digest["release"], digest["llm_calls"], digest["request"]) == ("7", 1, "Hello")


@pytest.mark.slow
def test_the_process_run_takes_the_programs_release_and_scores(program, cli):
    traced(*program("import spanbook\nspanbook.init(release='7')\nspanbook.score('verdict', True)"))
    assert [cli.json("digest")[key] for key in ("release", "verdict", "service")] == ["7", "pass", "agent"]


@pytest.mark.slow
def test_child_processes_join_the_run_or_the_span_that_started_them(program, model, cli):
    command = program("""
        import multiprocessing, subprocess, sys, spanbook
        if sys.argv[1:]:
            ask()
        elif __name__ == "__main__":
            for method in ("fork", "spawn"):
                worker = multiprocessing.get_context(method).Process(target=ask)
                worker.start(), worker.join()
            with spanbook.run("own"), spanbook.tool("shell"):
                subprocess.run(f"cd / && {sys.executable} {__file__} child", shell=True, check=True)
    """)
    assert "several runs" in traced(*command).stderr
    digests = [cli.json("digest", run["run"]) for run in cli.json("runs")["runs"]]
    assert [(each["llm_calls"], each["stop_reason"]) for each in digests] == [(1, "done"), (2, "done")]
    assert cli.json("check")["ok"]


@pytest.mark.parametrize(
    ("ending", "code", "cause"),
    [
        ("raise SystemExit(3)", 3, "exit code 3"),
        (f"raise ValueError('no {API_KEY}')", 1, "no [redacted"),
        (f"raise KeyError(str.upper('no {API_KEY}'))", 1, "KeyError"),
    ],
)
def test_a_failure_keeps_its_exit_code_and_names_its_cause(ending, code, cause, program, cli, home):
    traced(*program(ending), code=code)
    digest = cli.json("digest")
    assert (digest["stop_reason"], leaks(home)) == ("error", [])
    assert cause in digest["findings"][0]["fact"]


@pytest.mark.slow
def test_a_blocked_event_loop_is_found_in_an_untouched_program(program, model, cli, prices):
    command = program("""
        import asyncio, time
        async def main():
            ask(), time.sleep(1.2), ask()
        asyncio.run(main())
    """)
    traced(*command, flags=["--prices", prices])
    [finding] = cli.json("digest")["findings"]
    assert "event loop was blocked" in finding["hypothesis"]


def start_in_a_call(command, model):
    model.script(Turn(hold_after=1))
    # Tests that a script starts in the background inherit SIGINT as ignored.
    heeding = "import os, signal, sys; signal.signal(2, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", heeding, *SPANBOOK_RUN, "--", *command]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True)
    assert model.holding.wait(120)
    return process


@pytest.mark.slow
@pytest.mark.parametrize(("number", "reason"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "aborted")])
def test_a_signal_reaches_the_program_and_ends_the_command_the_same_way(number, reason, program, model, cli):
    process = start_in_a_call(program("ask(True)"), model)
    assert cli.json("digest")["stop_reason"] == "running"
    process.send_signal(number)
    assert b"spanbook digest" in process.communicate(timeout=120)[1]
    assert (process.returncode, cli.json("digest")["stop_reason"]) == (-number, reason)


@pytest.mark.slow
def test_killing_everything_leaves_a_crashed_run_that_names_the_call(program, model, cli):
    process = start_in_a_call(program("ask(True)"), model)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate(timeout=120)
    digest = cli.json("digest")
    assert (digest["stop_reason"], codes(digest)[0]) == ("crashed", "abnormal_stop")
    assert "chat m" in digest["findings"][0]["fact"]
    assert cli.json("check")["ok"]


@pytest.mark.slow
def test_ctrl_c_at_a_terminal_reaches_the_program_once(program):
    command = program("""
        import signal, sys, time
        heard = []
        signal.signal(signal.SIGINT, lambda *_: heard.append(1))
        print("ready", sys.stdout.isatty(), flush=True)
        while not heard:
            time.sleep(0.001)
        time.sleep(0.5)
        sys.exit(10 + len(heard))
    """)
    terminal, side = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    process = subprocess.Popen([sys.executable, "-c", login, *SPANBOOK_RUN, "--", *command], stdin=side)
    with open(terminal, "rb", buffering=0) as screen:
        assert screen.readline().strip() == b"ready True"
        os.write(terminal, b"\x03")
        assert process.wait(120) == 11
    os.close(side)


def test_the_users_own_sitecustomize_still_runs(program, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    command = program("import sitecustomize, sys\nprint(sitecustomize.MINE, sys.path)")
    assert traced(*command).stdout == subprocess.check_output(command, text=True)


@pytest.mark.parametrize("how", ["app/agent.py", "app", "-m agent", "-c 'import agent'"])
def test_a_module_that_is_named_like_a_standard_one_is_the_programs_own(tmp_path, how):
    (app := tmp_path / "app").mkdir()
    for name in ("numbers", "token", "platform"):
        (app / f"{name}.py").write_text("MINE = True")
    source = "import numbers, token, platform\nprint(numbers, token, platform)"
    (app / "agent.py").write_text(source), (app / "__main__.py").write_text(source)
    command = ["sh", "-c", f"cd {app if how.startswith('-') else tmp_path}; {sys.executable} {how}"]
    assert traced(*command).stdout == subprocess.check_output(command, text=True)


@pytest.mark.slow
def test_an_environment_without_spanbook_borrows_it_or_says_why_not(tmp_path, cli):
    venv.create(tmp_path / "other", symlinks=True)
    python = tmp_path / "other/bin/python"
    traced(python, "-c", "import spanbook\nwith spanbook.tool('search'): pass")
    assert cli.json("digest")["tool_calls"] == 1
    next(tmp_path.glob("other/lib/*/site-packages")).joinpath("msgspec.py").write_text("raise ImportError('too old')")
    finished = traced(python, "-c", "print('fine')")
    assert finished.stdout == "fine\n"
    assert finished.stderr == f"spanbook: {python} was not traced (too old): install Spanbook in its environment\n"


def test_a_command_without_python_says_that_nothing_was_recorded(tmp_path):
    assert "nothing was recorded" in traced("sh", "-c", "exit 4", code=4).stderr
    assert json.loads(traced("true", flags=["--json"]).stderr)["run"] is None
    assert list(tmp_path.glob("spanbook-run-*")) == []


def test_bad_usage_is_named(cli):
    assert "name the command" in cli.error("run")
    assert "cannot run no-such-program" in cli.error("run", "--", "no-such-program")


@pytest.mark.slow
def test_the_whole_run_reaches_a_collector(program, model, cli, tmp_path, monkeypatch):
    model.script(Turn(status=503))
    with Server(tmp_path / "fleet") as server:
        monkeypatch.setenv("SPANBOOK_ENDPOINT", server.url)
        traced(*program("ask(), ask()"))
    digest = cli.json("digest", "--home", server.home)
    assert [digest[key] for key in ("stop_reason", "spans", "llm_calls", "retries", "llm_errors")] == [
        "done",
        2,
        1,
        1,
        0,
    ]
