"""A recording keeps replaying after a path that it holds has become known as a model's."""

import pytest
from support.model_server import Turn
from support.replaying import program, record, replay


@pytest.mark.slow
def test_a_model_call_that_was_recorded_as_a_plain_request_is_served(model, cli, monkeypatch):
    model.script(Turn(chunks=[b'{"data": "a cat"}'], headers={"content-type": "application/json"}))
    command = program("""
        from spanbook.sdk.capture import recognition
        if os.environ.get("KNOWS_NO_API"):
            recognition._APIS.clear()
        url = os.environ["MODEL_URL"] + "/v1/images/generations"
        print(client.post(url, json={"model": "m", "prompt": "Draw"}).text)
    """)
    monkeypatch.setenv("KNOWS_NO_API", "1")
    record(command)
    monkeypatch.delenv("KNOWS_NO_API")
    assert "a cat" in replay(cli, command).output
