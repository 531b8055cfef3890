"""The manual's Python and its example files work as written."""

import subprocess
import sys

import pytest
from support.cli import run_python
from support.manual import PAGES, blocks
from support.model_server import Turn
from support.server import Server

ASK = """
import os, httpx2
def run_agent(question):
    request = {"model": "m", "messages": [{"role": "user", "content": question}]}
    answer = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=request)
    return answer.json()["choices"][0]["message"]["content"]
"""


def test_no_page_has_python_that_is_not_run():
    here = ["README", "capture", "collector", "releases", "replay", "sdk"]
    # With the shell examples, in tests/api/test_python.py, test_fixing.py, tests/replay and tests/frameworks.
    elsewhere = ["scores", "experiments", "fixing", "quick-starts", "api", "frameworks"]
    found = [page.removeprefix("docs/").removesuffix(".md") for page in PAGES if blocks(page, "python")]
    assert sorted(found) == sorted(here + elsewhere)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/sdk.md"])
def test_the_sdk_examples_record_a_sound_run(page, cli):
    for source in blocks(page, "python"):
        assert run_python(source).stderr == ""
    digest = cli.json("digest")
    assert (digest["verdict"], digest["findings"]) == ("pass", [])


@pytest.mark.slow
def test_the_bridge_example_records_a_providers_spans(cli):
    source = blocks("docs/capture.md", "python")[-1]
    provider = "import spanbook, opentelemetry.sdk.trace as otel\nprovider = otel.TracerProvider()\n"
    span = "provider.get_tracer('app').start_span('help', attributes={'spanbook.kind': 'run'}).end()"
    run_python(provider + source + span)
    assert cli.json("digest")["spans"] == 1


@pytest.mark.slow
def test_the_delivery_example_reaches_a_collector(tmp_path):
    [source] = blocks("docs/collector.md", "python")
    with Server(tmp_path / "collector") as server:
        source = source.replace("http://collector:4318", server.url)
        run_python(f"import spanbook\n{source}with spanbook.run('help'): pass\nspanbook.flush(60)")
        assert [run["name"] for run in server.api("runs")["runs"]] == ["help"]


def test_the_pinned_example_puts_one_factor_back(monkeypatch):
    [source] = blocks("docs/releases.md", "python")
    program = f"import spanbook\nreplan = lambda: print('replanned')\n{source}"
    assert run_python(program).stdout == "replanned\n"
    monkeypatch.setenv("SPANBOOK_PIN", "retry_policy")
    assert run_python(program).stdout == ""


@pytest.mark.slow
def test_the_marked_test_is_recorded_and_then_replayed(tmp_path, model):
    (tmp_path / "test_agent.py").write_text(ASK + blocks("docs/replay.md", "python")[0])
    model.script(Turn("It is refunded."))
    for options in (["--spanbook-record"], []):
        subprocess.run([sys.executable, "-m", "pytest", "-q", *options], check=True, timeout=120)
    assert len(model.received) == 1


def test_the_example_files_are_read(tmp_path, cli):
    (tmp_path / "spans.jsonl").write_text(blocks("docs/importing.md", "json")[0])
    (tmp_path / "prices.toml").write_text(blocks("docs/numbers.md", "toml")[0])
    (tmp_path / "spanbook.toml").write_text(blocks("docs/privacy.md", "toml")[0])
    (tmp_path / "tasks.toml").write_text(blocks("docs/releases.md", "toml")[0])
    cli("import", "spans.jsonl", "--prices", "prices.toml")
    assert cli.json("digest")["tokens"]["output"] == 64
    assert len(cli.json("gate", "tasks.toml", code=1)["checks"]) == 3
