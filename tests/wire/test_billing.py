"""What crossed the wire was billed, whatever ids the server gave it."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from support.model_apis import event_bytes
from support.model_server import Turn
from support.wire import ask, client_for, request_for

import spanbook

IDS = ["chatcmpl-123", "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT"]


def canned(response_id):
    choices = [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    return Turn(chunks=[event_bytes({"id": response_id, "choices": choices, "usage": usage}), event_bytes("[DONE]")])


def ask_at_once(model, around, count=3):
    all_open = Barrier(count)
    path, body = request_for("chat", stream=True)

    def one(_):
        with around(), client_for(model) as client, client.stream("POST", path, json=body) as response:
            all_open.wait(120)
            response.read()

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(one, range(count)))


@pytest.mark.parametrize("response_id", IDS)
def test_a_reused_response_id_is_a_new_call_each_time(response_id, model, captured):
    model.script(*[canned(response_id)] * 5)
    with spanbook.run("r"):
        ask(model, stream=True)
        ask(model, stream=True)
        ask_at_once(model, spanbook.step)
    assert (captured.digest().llm_calls, captured.digest().tokens.output) == (5, 500)


def test_a_cache_above_the_wire_is_still_free(model, captured):
    model.script(canned(IDS[1]))
    with spanbook.run("r"):
        ask(model, stream=True)
        with spanbook.llm("m") as call:
            call.usage(input=1000, output=100)
            call.response(id=IDS[1])
    assert captured.digest().llm_calls == 1


def test_a_gateway_that_is_traced_too_does_not_double_the_call(model, captured):
    model.script(canned(IDS[1]), canned(IDS[1]))
    path, body = request_for("chat", stream=True)
    with spanbook.run("r"), client_for(model) as client, client.stream("POST", path, json=body) as response:
        client.post(model.url.replace("127.0.0.1", "localhost") + path, json=body)
        response.read()
    assert captured.digest().llm_calls == 1


@pytest.mark.parametrize("wrapped", [False, True])
def test_anthropics_compaction_and_advisor_are_billed_beside_the_answer(wrapped, model, captured):
    answer = {"input_tokens": 1000, "output_tokens": 100}
    iterations = [
        {"type": "compaction", "input_tokens": 50_000, "output_tokens": 2000},
        {"type": "advisor_message", "model": "other", "input_tokens": 3000, "output_tokens": 300},
        {"type": "message", **answer},
    ]
    reply = {"id": "msg_01XFDUDYJgAACzvnptvVoYEL", "model": "m", "usage": answer | {"iterations": iterations}}
    model.script(Turn(chunks=[json.dumps(reply).encode()], headers={"content-type": "application/json"}))
    with spanbook.run("r"), spanbook.llm("m") if wrapped else spanbook.step():
        ask(model, "anthropic")
    digest = captured.digest()
    assert (digest.llm_calls, digest.tokens.uncached_input, digest.tokens.output) == (3, 54_000, 2400)
    assert (digest.cost.usd, digest.cost.estimated_usd) == (0.198, 0.0135)
    assert {finding.code for finding in digest.findings} == {"context_pressure", "unpriced_model"}
