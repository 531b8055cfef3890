"""The SDK and `spanbook serve`, together."""

import pytest
from support.server import Server, eventually

import spanbook
from spanbook.sdk.export import span_buffer


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_long_run_shows_while_it_is_going_and_is_replaced_when_it_ends(tmp_path, cli, monkeypatch, scheme):
    monkeypatch.setattr(span_buffer, "LONG_OPEN_SECONDS", 0)
    with Server(tmp_path / "remote", grpc=True, SPANBOOK_WRITE_TOKEN="a-token-for-this-test") as server:
        monkeypatch.setenv("SPANBOOK_WRITE_TOKEN", "a-token-for-this-test")
        spanbook.init("shop", endpoint=server.url if scheme == "http" else f"grpc://{server.grpc_address}")
        with spanbook.run("refund") as run:
            with spanbook.llm("gpt-4.1-mini") as call:
                call.usage(input=100, output=10)
            spanbook.log("asked")
            [going] = eventually(lambda: [each for each in server.api("runs")["runs"] if each["name"] == "refund"])
            assert (going["run"], going["stop_reason"]) == (run.id, "running")
            spanbook.score("verdict", "pass")
        assert spanbook.flush(60)
        spanbook.shutdown()
    here, there = cli.json("digest"), cli.json("digest", "--home", server.home)
    same = ("stop_reason", "verdict", "duration_ms", "spans", "tokens", "cost")
    assert [there[key] for key in same] == [here[key] for key in same]
    assert "asked" in cli("logs", "--home", server.home).out
