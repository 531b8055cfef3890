"""A process that is killed while it migrates a store leaves one that opens whole."""

import json
import shutil
import signal
import subprocess
from itertools import count
from pathlib import Path

import pytest
from support.cli import python_command

from spanbook.storage.parquet.manifest import FORMAT_VERSION, read_manifest

SAMPLE = Path(__file__).with_name("version_1")
ANSWERS = json.loads((SAMPLE / "answers.json").read_text())
# For each line of input, a child runs the command and is killed before that step. Forking spares the imports.
KILLER = """
    import itertools, os, signal, sys
    import spanbook.pricing.bundled, spanbook.storage.transaction
    from spanbook.interfaces.cli.main import main
    from spanbook.storage.parquet.tables import ParquetSnapshot

    def fatal(function):
        def call(*arguments, **options):
            if next(steps) == int(line):
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)
        return call

    for line in sys.stdin:
        if os.fork() == 0:
            steps = itertools.count()
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            for owner, name in ((os, "fsync"), (os, "replace"), (os, "unlink"), (ParquetSnapshot, "with_views")):
                setattr(owner, name, fatal(getattr(owner, name)))
            os._exit(main(sys.argv[1:]))
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        pytest.param(["migrate"], id="migrate"),
        # It ingests the sample's journal, which is the store's first change.
        pytest.param(["runs"], id="first change"),
    ],
)
def test_a_kill_at_any_step_loses_nothing(command, home, cli):
    versions_left = set()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*python_command(KILLER), *command], **pipes, text=True) as killer:
        for step in count():
            shutil.rmtree(home, ignore_errors=True)
            shutil.copytree(SAMPLE / "store", home)
            print(step, file=killer.stdin, flush=True)
            if (code := int(killer.stdout.readline())) == 0:
                break
            assert code == -signal.SIGKILL
            versions_left.add(read_manifest(str(home)).version)
            assert {question: cli.rows(question) for question in ANSWERS} == ANSWERS, step
            assert cli.json("audit")["ok"]
            assert read_manifest(str(home)).version == FORMAT_VERSION
    assert versions_left == {1, FORMAT_VERSION}
