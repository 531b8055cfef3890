import json
import subprocess
import sys

import pytest
from support.model_server import Turn
from support.replaying import program

TEST = """
    import pytest, uuid

    @spanbook.tool
    def save(text):
        return open("saved.txt", "a").write(text)

    @pytest.mark.spanbook_replay
    def test_agent(tmp_path):
        (tmp_path / "draft").write_text("allowed")
        spanbook.init()
        with spanbook.run():
            try:
                answer = ask(f"Summarise ticket {uuid.uuid4()}")
            except BaseException:
                return
            assert (answer, save(answer)) == ("Short.", 6)

    def test_unmarked():
        open("unguarded.txt", "w").close()
"""


def run_pytest(source, *flags, code):
    program(source, "test_agent.py")
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "spanbook.replay.plugin", "test_agent.py", *flags]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert finished.returncode == code, finished.stdout + finished.stderr
    return finished.stdout


@pytest.mark.slow
def test_a_flag_records_the_marker_replays_and_a_failure_shows_the_diff(model, home, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    assert "make it with pytest --spanbook-record" in run_pytest(TEST, code=1)
    model.script(Turn(text="Short."))
    run_pytest(TEST, "--spanbook-record", code=0)
    recording = (tmp_path / "recordings" / "test_agent" / "test_agent.jsonl").read_text()
    assert json.loads(recording.splitlines()[0])["spanbook_recording"] == 1
    run_pytest(TEST, code=0)
    shown = run_pytest(TEST.replace("Summarise", "Close"), code=1)
    assert ('- "Summarise ticket' in shown, '+ "Close ticket' in shown, "1 failed, 1 passed" in shown) == (True,) * 3
    assert (len(model.received), (tmp_path / "saved.txt").read_text(), home.exists()) == (1, "Short.", False)


def test_installing_spanbook_installs_the_plugin(pytestconfig):
    assert pytestconfig.getoption("spanbook_record") is False
