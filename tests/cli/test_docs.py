"""The manual's examples run as written."""

import re
from pathlib import Path

import pytest
from support.cli import run_python

from spanbook.analysis.findings.catalog import BY_CODE
from spanbook.cli.main import build_parser

PROJECT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/sdk.md"])
def test_the_python_examples_record_a_sound_run(page, cli):
    for source in blocks(page, "python"):
        assert run_python(source).stderr == ""
    digest = cli.json("digest")
    assert (digest["verdict"], digest["findings"]) == ("pass", [])


def test_the_example_files_are_read(tmp_path, cli):
    (tmp_path / "spans.jsonl").write_text(blocks("docs/importing.md", "json")[0])
    (tmp_path / "prices.toml").write_text(blocks("docs/numbers.md", "toml")[0])
    (tmp_path / "spanbook.toml").write_text(blocks("docs/privacy.md", "toml")[0])
    assert cli.json("digest", "spans.jsonl", "--prices", "prices.toml")["tokens"]["output"] == 64


def test_every_command_and_finding_is_in_the_manual():
    commands = re.findall(r"^    (\w+) ", build_parser().format_help(), re.MULTILINE)
    manual = "".join(page.read_text() for page in PROJECT.glob("docs/*.md")).replace("`spanbook ", "`")
    assert "digest" in commands
    assert [name for name in commands if f"`{name}" not in manual] == []
    assert [code for code in BY_CODE if f"| `{code}` |" not in (PROJECT / "docs/findings.md").read_text()] == []
