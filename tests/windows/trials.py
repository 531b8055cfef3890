"""What differs on Windows, and the quick start there. `make windows` runs this file under Wine."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from support.agent_logs import Claude
from support.model_server import ModelServer, Turn

SCRIPTS = Path(sys.executable).parent
SPANBOOK = str(SCRIPTS / "spanbook.exe")
ENDED_BY_CTRL_C = 0xC000013A
AGENT = """
    import asyncio, openai, spanbook

    @spanbook.tool
    def look_up(order):
        return "a refund of 5 € for 注文"

    async def main():
        with spanbook.run("support", user="ada"):
            messages = [{"role": "user", "content": look_up(7)}]
            await openai.AsyncOpenAI().chat.completions.create(model="gpt-4.1-mini", messages=messages)

    asyncio.run(main())
"""
ONE_RUN = """
    import spanbook
    spanbook.init("support")
    with spanbook.run("ask"):
        pass
    assert spanbook.flush(20)
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch store with an awkward name, and an activated virtual environment."""
    for name in [name for name in os.environ if name.startswith(("SPANBOOK_", "OTEL_", "XDG_", "CLAUDE_", "CODEX_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / "Zoë's 店 store"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(SCRIPTS), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "Zoë's 店 store"


@pytest.fixture
def model(monkeypatch):
    with ModelServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def collector(tmp_path):
    """A `spanbook serve` with a store of its own, which Ctrl-C must stop quietly."""
    command = [SPANBOOK, "serve", "--json", "--record", "--port", "0", "--no-grpc", "--home", tmp_path / "collector"]
    with in_own_console(command) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield json.loads(line)
            press_ctrl_c(process)
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
        finally:
            process.kill()


def call(*command, code=0):
    finished = subprocess.run(command, input=b"", capture_output=True, timeout=240)
    errors = finished.stderr.decode(errors="replace")
    assert (finished.returncode, "Traceback" in errors) == (code, False), (finished.stdout, errors)
    return finished.stdout.decode(), errors


def spanbook(*arguments, code=0):
    return call(SPANBOOK, *arguments, code=code)[0]


def answer(*arguments, code=0):
    return json.loads(spanbook(arguments[0], "--json", *arguments[1:], code=code))


def script(source):
    Path("agent.py").write_text(textwrap.dedent(source), encoding="utf-8")
    return sys.executable, "agent.py"


def get(collector, path):
    headers = {"Authorization": f"Bearer {collector['read_token']}"}
    with urlopen(Request(collector["http"] + path, headers=headers), timeout=120) as response:
        return response.read().decode()


def in_own_console(command):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, creationflags=subprocess.CREATE_NO_WINDOW, text=True, **pipes)


def press_ctrl_c(process):
    """Join the process's console, and send Ctrl-C to all that share it, as the keyboard does."""
    source = f"""
        import ctypes
        kernel = ctypes.windll.kernel32
        kernel.FreeConsole()
        assert kernel.AttachConsole({process.pid})
        kernel.SetConsoleCtrlHandler(None, True)
        assert kernel.GenerateConsoleCtrlEvent({signal.CTRL_C_EVENT:d}, 0)
    """
    call(sys.executable, "-c", textwrap.dedent(source))


def test_delivery_goes_on_after_the_first_program(collector, monkeypatch, home):
    monkeypatch.setenv("SPANBOOK_ENDPOINT", collector["http"])
    for _ in range(3):
        assert call(*script(ONE_RUN)) == ("", "")
    assert len(json.loads(get(collector, "/api/runs"))["runs"]) == len(answer("runs")["runs"]) == 3
    assert len(list(home.rglob("*.jsonl"))) <= 1
    assert len([path for path in home.rglob("*.lock") if path.parent != home]) <= 1


def test_run_starts_the_python_on_the_path():
    assert spanbook("run", "--", "python", "-c", "import sys; print(sys.executable)").strip() == sys.executable


def test_run_starts_a_batch_file_and_its_arguments_stay_text(tmp_path, monkeypatch):
    script("import sys; print(sys.argv[1:]); sys.exit(3)")
    (folder := tmp_path / "my tools").mkdir()
    (folder / "agent.cmd").write_text("@python agent.py %*\n")
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    arguments = ["plain", "two words", "R&D", "a>b", "C:\\my folder\\"]
    assert spanbook("run", "--", "agent", *arguments, code=3).strip() == str(arguments)
    assert answer("digest")["stop_reason"] == "error"


def test_an_asyncio_program_replays(model):
    spanbook("run", "--record", "--", *script(AGENT))
    replayed = answer("replay", "last", "--", *script(AGENT))
    assert (replayed["status"], replayed["calls_served"], len(model.received)) == ("replayed", 2, 1)


def test_a_replay_refuses_a_connection_of_asyncios(model):
    spanbook("run", "--record", "--", *script("import spanbook; spanbook.tool(lambda: 1)()"))
    connecting = script(f"import asyncio; asyncio.run(asyncio.open_connection('127.0.0.1', {model.server_port}))")
    assert f"connection to 127.0.0.1:{model.server_port}" in spanbook("replay", "last", "--", *connecting, code=1)


def test_ctrl_c_interrupts_the_program_and_its_run():
    waiting = script("""
        import atexit, time
        atexit.register(time.sleep, 1)  # so that it is still there when the launcher sees the Ctrl-C
        print(flush=True)
        while True:
            time.sleep(0.1)
    """)
    with in_own_console([SPANBOOK, "run", "--", *waiting]) as process:
        try:
            process.stdout.readline()
            press_ctrl_c(process)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    # The one traceback is the program's own.
    assert (errors.count("Traceback"), "next: spanbook digest" in errors) == (1, True), errors
    assert (process.returncode, answer("digest")["stop_reason"]) == (ENDED_BY_CTRL_C, "interrupted")


def test_a_crash_keeps_its_exit_code():
    access_violation = 0xC0000005
    spanbook("run", "--", *script(f"import os; os._exit({access_violation - 2**32})"), code=access_violation)
    assert answer("digest")["stop_reason"] == "crashed"


def test_a_commit_waits_for_a_reader_of_the_manifest(home):
    def close_once_it_is_in_the_way():
        deadline = time.monotonic() + 120
        while not (home / "manifest.json.new").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.5)
        reader.close()

    call(*script(ONE_RUN))
    spanbook("runs")
    call(*script(ONE_RUN))
    with open(home / "manifest.json", "rb") as reader:
        threading.Thread(target=close_once_it_is_in_the_way, daemon=True).start()
        assert call(SPANBOOK, "runs")[1] == ""
    assert json.loads((home / "manifest.json").read_bytes())["segments"]
    assert len(answer("runs")["runs"]) == 2


def test_a_journal_that_another_program_has_open_is_read_once(home):
    call(*script(ONE_RUN))
    [journal] = home.rglob("*.jsonl")
    with open(journal, "rb"):
        assert call(SPANBOOK, "runs")[1] == ""
    assert (answer("sql", "SELECT count(*) FROM spans")["rows"], journal.exists()) == ([[1]], False)


def test_the_quick_start(model, home):
    model.script(Turn("Sent to 東京."))
    spanbook("run", "--record", "--release", "1", "--", *script(AGENT))
    digest = answer("digest")
    assert (digest["llm_calls"], digest["tool_calls"], digest["tokens"]["cache_read"]) == (1, 1, 800)
    assert "support" in spanbook("digest")
    assert "look_up" in spanbook("show")
    assert "東京" in spanbook("transcript")
    assert [run["run"] for run in answer("runs", "--search", "refund")["runs"]] == [digest["run"]]
    spanbook("score", "last", "verdict", "pass")
    for kind in ("html", "jsonl"):
        spanbook("export", "last", "--format", kind, "--out", f"run.{kind}")
    assert answer("import", "run.jsonl", "--home", "other")["rejected"] == 0
    assert answer("digest", "--home", "other")["tokens"] == digest["tokens"]
    spanbook("forget", "--user", "ada")
    assert answer("runs")["runs"] == []
    assert [path for path in home.rglob("*") if path.is_file() and b"refund" in path.read_bytes()] == []
    spanbook("audit")


def test_a_coding_agents_log_is_imported_and_searched(tmp_path):
    log = Claude(tmp_path / "home" / ".claude", cwd="C:\\Users\\ada\\shop")
    log.ask("Mend the façade")
    log.tool("Bash", command="dir")
    log.answer()
    spanbook("import")
    assert answer("digest")["llm_calls"] == 2
    assert len(answer("runs", "--search", "façade")["runs"]) == 1
    assert "shop" in spanbook("usage", "--by", "project,day")


def test_serve_takes_content_shows_it_and_forgets_it(collector, model, monkeypatch):
    monkeypatch.setenv("SPANBOOK_ENDPOINT", collector["http"])
    monkeypatch.setenv("SPANBOOK_SEND_CONTENT", "true")
    monkeypatch.setenv("SPANBOOK_EXIT_SECONDS", "60")
    spanbook("run", "--record", "--", *script(AGENT))
    [run] = json.loads(get(collector, "/api/runs?search=refund"))["runs"]
    assert "look_up" in get(collector, f"/runs/{run['run']}")
    assert "gpt-4.1-mini" in get(collector, "/")
    spanbook("forget", run["run"], "--home", "collector")
    assert json.loads(get(collector, "/api/runs"))["runs"] == []


@pytest.mark.parametrize("command", ["demo", "doctor"])
def test_a_command_that_tries_everything_itself(command):
    assert spanbook(command)
