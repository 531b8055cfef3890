"""A stored finding whose detector no longer exists is still shown, and breaks nothing."""

import pytest
from support.asking import EXAMPLES, LOOPING, TASKS, fill
from support.pages import Html
from support.server import Server

from spanbook.analysis import summary
from spanbook.analysis.findings.finding import Finding
from spanbook.interfaces.cli.main import main
from spanbook.interfaces.mcp import tools
from spanbook.settings import load_settings
from spanbook.storage.store import Store

CODE, FACT = "bad_mood", "The agent sulked."


@pytest.fixture(autouse=True)
def stored_by_an_earlier_release(home):
    detect = summary.detect

    def with_retired(evidence):
        return [Finding(CODE, "high", FACT, [evidence.run.tree.spans[0].span_id]), *detect(evidence)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summary, "detect", with_retired)
        fill(home)


@pytest.mark.slow
def test_the_digest_shows_it_until_the_run_is_analysed_again(cli):
    finding = cli.json("digest", LOOPING)["findings"][0]
    assert (finding["code"], finding["fact"], finding["next"]) == (CODE, FACT, "spanbook reanalyze")
    assert FACT in cli("digest", LOOPING).out
    cli("reanalyze")
    assert CODE not in cli("digest", LOOPING).out


@pytest.mark.slow
def test_every_command_answers(cli, tmp_path):
    (tmp_path / "tasks.toml").write_text(TASKS)
    for *_, command in EXAMPLES:
        assert main(command) in (0, 1, 3), command
    assert cli.json("runs", "--search", CODE)["total"] == cli.json("runs")["total"]


def test_mcp_shows_it():
    assert FACT in tools.call("digest", {"run": LOOPING}, lambda: Store(load_settings()))[0]


@pytest.mark.slow
def test_the_pages_show_it_and_their_links_for_it_work(home):
    with Server(home) as server:
        for path in ("/", "/runs", "/sessions", f"/runs/{LOOPING}"):
            page = Html(server.read(path, accept="text/html").body)
            assert CODE in page.text, path
            for link in {url for url in page.values("href") if CODE in url}:
                assert Html(server.read(link, accept="text/html").body).listed_runs(), link
    assert server.errors() == ""
