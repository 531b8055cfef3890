"""Run commands and programs as a user would."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass

from spanbook.interfaces.cli.main import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str


class Cli:
    def __init__(self, capfd):
        self._capfd = capfd

    def __call__(self, *arguments, code=0):
        self._capfd.readouterr()
        outcome = Outcome(main([str(each) for each in arguments]), *self._capfd.readouterr())
        assert outcome.code == code, outcome
        return outcome

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).out)

    def error(self, *arguments):
        """The one line of a command that must exit 2."""
        outcome = self(*arguments, code=2)
        assert outcome.out == ""
        assert len(outcome.err.splitlines()) == 1, outcome.err
        return outcome.err

    def total(self, *arguments):
        [group] = self.json("stats", *arguments)["groups"]
        return group

    def rows(self, query):
        return self.json("sql", query)["rows"]


def python_command(source):
    return [sys.executable, "-c", textwrap.dedent(source)]


def run_python(source, **options):
    finished = subprocess.run(python_command(source), capture_output=True, text=True, timeout=120, **options)
    assert finished.returncode == 0, finished.stderr
    return finished


def codes(digest):
    return [finding["code"] for finding in digest["findings"]]
