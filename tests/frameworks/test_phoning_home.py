"""What frameworks send and fetch by themselves is no input of a recording, and does not happen in a replay."""

import pytest
from support.frameworks import RefusingProxy, command_for
from support.model_server import ModelServer, Turn
from support.replaying import record, replay

pytestmark = pytest.mark.slow


def test_haystacks_telemetry_is_not_recorded_and_is_off_in_a_replay(cli, monkeypatch, tmp_path):
    source = """
        import os, posthog
        from haystack import Pipeline
        # Nothing is sent before a pipeline runs.
        posthog.host = os.environ["ANALYTICS"]
        Pipeline().run({})
        if posthog.default_client:
            posthog.flush()
    """
    monkeypatch.delenv("HAYSTACK_TELEMETRY_ENABLED")
    command = command_for("Haystack", source)
    with ModelServer() as analytics:
        analytics.script(Turn(chunks=[b'{"results": {}}']))
        monkeypatch.setenv("ANALYTICS", analytics.url)
        record(command)
        # As on another machine, where Haystack would first save an id for its user.
        monkeypatch.setenv("HOME", str(tmp_path / "other"))
        assert replay(cli, command).result["calls_recorded"] == 0
    assert len(analytics.received) == 1


def test_litellm_fetches_no_price_list_in_a_replay_or_a_live_one(cli, monkeypatch):
    source = """
        import litellm
        # Importing it starts the same download, but does not wait for it.
        assert "gpt-4.1" in litellm.get_model_cost_map(litellm.model_cost_map_url)
    """
    command = command_for("LiteLLM", source)
    with RefusingProxy() as prices:
        monkeypatch.setenv("LITELLM_MODEL_COST_MAP_URL", f"{prices.url}/prices.json")
        monkeypatch.delenv("LITELLM_LOCAL_MODEL_COST_MAP")
        monkeypatch.delenv("LITELLM_OFFLINE_MODE")
        record(command)
        fetched = len(prices.refused)
        replay(cli, command)
        cli("replay", "last", "--live", "--", *command)
    assert len(prices.refused) == fetched > 0
