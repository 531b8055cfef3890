"""Bedrock's InvokeModel through botocore, whose body the program reads itself."""

import json
from base64 import b64encode

import pytest
from support.bills import QUESTION
from support.model_apis import amazon_frame
from support.model_server import Turn
from support.replaying import program, record, replay

import spanbook.testing

CLAUDE = "global.anthropic.claude-sonnet-4-6"
ANSWER = {
    "model": "claude-sonnet-4-6",
    "usage": {"input_tokens": 1000, "output_tokens": 100},
    "stop_reason": "end_turn",
}
HEADERS = {"x-amzn-bedrock-input-token-count": "1000", "x-amzn-bedrock-output-token-count": "100"}


@pytest.fixture
def client(model):
    session = pytest.importorskip("botocore.session", reason="needs the `frameworks` extra")
    return session.get_session().create_client("bedrock-runtime")


@pytest.fixture
def captured():
    with spanbook.testing.capture() as capture:
        yield capture


def whole(reply):
    return Turn(chunks=[json.dumps(reply).encode()], headers={"content-type": "application/json"} | HEADERS)


@pytest.mark.parametrize("read", [lambda body: body.read(), lambda body: b"".join(body.iter_chunks(7))])
@pytest.mark.parametrize(
    ("name", "request_body", "reply", "usd"),
    [
        (CLAUDE, QUESTION | {"anthropic_version": "1"}, ANSWER, 0.0045),
        ("us.meta.llama3-3-70b-instruct-v1:0", {"prompt": "Hello"}, {"generation": "Hi"}, 0.000792),
        ("amazon.titan-embed-text-v2:0", {"inputText": "Hello"}, {"embedding": [0.5]}, 0.00002),
    ],
)
def test_a_whole_reply_is_priced(name, request_body, reply, usd, read, model, client, captured):
    model.script(whole(reply))
    assert json.loads(read(client.invoke_model(modelId=name, body=json.dumps(request_body))["body"])) == reply
    digest = captured.digest()
    assert (digest.llm_errors, digest.cost.usd, digest.cost.estimated_usd) == (0, usd, 0)


def test_a_streams_counts_are_at_its_end(model, client, captured):
    metrics = {"inputTokenCount": 1000, "outputTokenCount": 100, "invocationLatency": 5, "firstByteLatency": 2}
    events = [{"generation": "Hi"}, {"amazon-bedrock-invocationMetrics": metrics}]
    chunks = [amazon_frame("chunk", {"bytes": b64encode(json.dumps(each).encode()).decode()}) for each in events]
    model.script(Turn(chunks=chunks, headers={"content-type": "application/vnd.amazon.eventstream"}))
    stream = client.invoke_model_with_response_stream(modelId="us.amazon.nova-pro-v1:0", body='{"messages": []}')
    assert len(list(stream["body"])) == 2
    assert (captured.digest().cost.usd, captured.digest().cost.estimated_usd) == (0.00112, 0)


@pytest.mark.slow
def test_it_is_recorded_and_replayed(model, client, cli):
    model.script(whole({"generation": "Hi"}))
    command = program("""
        import botocore.session
        bedrock = botocore.session.get_session().create_client("bedrock-runtime")
        print(json.load(bedrock.invoke_model(modelId="meta.llama3-8b-instruct-v1:0", body="{}")["body"]))
    """)
    assert "Hi" in record(command)
    assert "Hi" in replay(cli, command).output
    assert len(model.received) == 1
