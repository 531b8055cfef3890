"""Evaluators that raise or hang in an experiment."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import spanbook


@pytest.fixture
def book():
    opened = spanbook.open()
    opened.dataset_import("words", [{"id": word, "input": word} for word in ("odd", "good", "bad")])
    return opened


def test_a_case_that_an_evaluator_raised_on_is_named_after_those_that_failed(book):
    def right(output):
        assert output != "odd"
        return output == "good"

    with pytest.raises(AssertionError) as raised:
        book.experiment("words", str, right).assert_passed()
    listed = [line.partition(" (run")[0] for line in str(raised.value).splitlines()[1:3]]
    assert listed == ["bad: failed right", "odd: no verdict from right"]


@pytest.mark.slow
def test_a_second_ctrl_c_does_not_wait_for_an_evaluator_and_nothing_counts_as_finished(book, cli):
    Path("stuck.py").write_text(
        "import os, time\n"
        "def right(output):\n"
        "    open('asked', 'w').close()\n"
        "    while not os.path.exists('go'): time.sleep(0.01)\n"
        "    return True\n"
    )
    words = ["experiment", "words", "--task", "json:dumps", "--evaluator", "stuck:right", "--release", "v1"]
    with subprocess.Popen([sys.executable, "-m", "spanbook", *words]) as child:
        try:
            while not Path("asked").exists():
                assert child.poll() is None
                time.sleep(0.01)
            child.send_signal(signal.SIGTERM)
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert child.wait(25) == 130
        finally:
            child.kill()
    Path("go").touch()
    result = cli.json(*words)
    assert (result["ran"], result["attempts"], result["success"]["passed"]) == (3, 3, 3)
