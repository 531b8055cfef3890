import json
from pathlib import Path

import pytest
from support.asking import EXAMPLES, TASKS, fill

from spanbook.interfaces.cli.main import main

_printed = {}


@pytest.fixture(scope="session")
def filled(tmp_path_factory):
    """Shared, so no test changes it."""
    return fill(tmp_path_factory.mktemp("asked") / "store")


@pytest.fixture
def examples(filled, capfd, monkeypatch):
    """Each example's name and parameters, and the JSON that its command prints."""
    monkeypatch.setenv("SPANBOOK_HOME", str(filled))
    Path("tasks.toml").write_text(TASKS)
    for number, (_, _, command) in enumerate(EXAMPLES):
        if number not in _printed:
            assert main([*command, "--json"]) in (0, 1, 3)
            _printed[number] = json.loads(capfd.readouterr().out)
    return [(name, parameters, _printed[number]) for number, (name, parameters, _) in enumerate(EXAMPLES)]
