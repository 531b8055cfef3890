"""Ollama's own API, Cohere's first, Gemini's Interactions and predictions, and Bedrock's managed prompts."""

import json

import pytest
from support import other_apis
from support.other_apis import whole
from support.replaying import program, record, replay
from support.wire import QUESTION, client_for

import spanbook
from spanbook.testing import capture

streams = pytest.mark.parametrize("stream", [False, True])


def library(name):
    return pytest.importorskip(name, reason="needs the `frameworks` extra")


@pytest.fixture
def captured():
    with capture(record="content") as captured:
        yield captured


def figures(captured):
    digest = captured.digest()
    assert {finding.code for finding in digest.findings} <= {"unpriced_model"}
    return digest.llm_calls, digest.tool_calls, digest.tokens.prompt, digest.tokens.output, digest.answer


@streams
def test_ollamas_chat_has_its_tools_and_costs_nothing(stream, model, captured):
    client, messages = library("ollama").Client(model.url), list(QUESTION)
    model.script(other_apis.ollama(stream, (), "weather"), other_apis.ollama(stream))
    with spanbook.run("agent"):
        reply = client.chat("llama3.2", messages, stream=stream)
        messages += [(list(reply)[0] if stream else reply).message, {"role": "tool", "content": "rain"}]  # noqa: RUF015
        list(client.chat("llama3.2", messages, stream=stream))
    assert figures(captured) == (2, 1, 52, 14, "All done.")
    assert (captured.digest().cost.usd, captured.digest().cost.at_least) == (0, False)


def test_ollamas_generate_and_embed(model, captured):
    client = library("ollama").Client(model.url)
    model.script(whole({"model": "e", "embeddings": [[0.5]], "prompt_eval_count": 3}), other_apis.ollama(True))
    with spanbook.run("agent"):
        client.embed("e", "Hello")
        list(client.generate("llama3.2", "Hello", stream=True))
    assert figures(captured) == (2, 0, 29, 7, "All done.")
    assert captured.digest().cost.usd == 0


@streams
def test_coheres_first_chat_is_billed_by_its_billed_units(stream, model, captured):
    model.script(other_apis.cohere_v1(stream))
    with spanbook.run("agent"), client_for(model) as client:
        client.post("/v1/chat", json={"model": "command-a-03-2025", "message": "Hello", "stream": stream})
    assert figures(captured) == (1, 0, 26, 7, "All done.")


def test_coheres_client_need_not_name_a_model(model, captured):
    model.script(other_apis.cohere_v1(False), whole({}))
    with spanbook.run("agent"), client_for(model) as client:
        client.post("/v1/chat", json={"message": "Hello"}, headers={"X-Fern-SDK-Name": "cohere"})
        client.post("/v1/chat", json={"message": "Hello"})
    assert figures(captured) == (1, 0, 26, 7, "All done.")


@streams
def test_geminis_interactions_have_their_tools_and_thoughts(stream, model, captured):
    client = library("google.genai").Client()
    model.script(other_apis.interaction(stream, "weather"), other_apis.interaction(stream))
    result = {"type": "function_result", "call_id": "call_1", "name": "weather", "result": "rain"}
    with spanbook.run("agent"):
        for given in ({"input": "Hello"}, {"input": [result], "previous_interaction_id": "i"}):
            list(client.interactions.create(model="gemini-2.5-flash", stream=stream, **given))
    assert figures(captured) == (2, 1, 52, 14, "All done.")
    assert captured.digest().cost.usd == pytest.approx(52 * 0.3e-6 + 14 * 2.5e-6)


def test_vertexs_embeddings_are_counted_and_imagens_cost_is_unknown(model, captured):
    embedding = {"embeddings": {"values": [0.5], "statistics": {"token_count": 4.0}}}
    model.script(whole({"predictions": [embedding] * 2}), whole({"predictions": [{"bytesBase64Encoded": "AA=="}]}))
    with spanbook.run("agent"), client_for(model) as client:
        client.post("/v1/models/gemini-embedding-001:predict", json={"instances": [{"content": "Hello"}] * 2})
        client.post("/v1/models/imagen-4.0-generate-001:predict", json={"instances": [{"prompt": "A cat"}]})
    digest = captured.digest()
    assert (digest.llm_calls, digest.tokens.prompt, digest.tokens.coverage, digest.cost.at_least) == (2, 8, 0.5, True)


def test_bedrocks_managed_prompt_is_counted_and_its_cost_is_an_estimate(model, captured):
    client = library("botocore.session").get_session().create_client("bedrock-runtime")
    prompt = "arn:aws:bedrock:us-east-1:123456789012:prompt/ABCDEFGHIJ:1"
    with spanbook.run("agent"):
        client.converse(modelId=prompt, promptVariables={"city": {"text": "Oslo"}})
    digest = captured.digest()
    assert (digest.llm_calls, digest.tokens.output, digest.request) == (1, 50, "city: Oslo")
    assert digest.cost.estimated_usd == digest.cost.usd > 0


@pytest.mark.parametrize("reply", [{"generation": "Hi"}, {"output": {"message": {"content": [{"text": "Hi"}]}}}])
def test_invoke_model_has_the_text_of_other_models(reply, model, captured):
    client = library("botocore.session").get_session().create_client("bedrock-runtime")
    model.script(whole(reply))
    with spanbook.run("agent"):
        client.invoke_model(modelId="meta.llama3", body=json.dumps({"prompt": "Hello"}))["body"].read()
    assert (captured.digest().request, captured.digest().answer) == ("Hello", "Hi")


@pytest.mark.slow
def test_streams_of_lines_replay_and_keep_no_address_that_is_split_between_lines(model, cli, tmp_path):
    pieces = ("Write to maria.lindq", "vist@exam", "ple.org today")
    model.script(other_apis.ollama(True, pieces), other_apis.cohere_v1(True, pieces))
    source = """
        for path in ("/api/chat", "/v1/chat"):
            reply = client.post(os.environ["MODEL_URL"] + path, json=body("Hello", message="Hello"))
            print(len(reply.text.splitlines()))
    """
    printed = record(command := program(source))
    assert printed in replay(cli, command).output
    assert b"maria.lindq" not in b"".join(each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
