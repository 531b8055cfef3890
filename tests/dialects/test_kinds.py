"""Which spans are model calls, where their sender does not say."""

import pytest
from support.foreign import plain_root, sent, summary

MODEL = {"gen_ai.request.model": "gpt-4.1-mini"}
USAGE = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
OPERATION = "gen_ai.operation.name"


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("get_key_object", {"db.system.name": "postgresql"}),
        ("INSERT spend_logs", {"db.system": "postgresql"} | USAGE),
        ("get", {"db.system.name": "redis", OPERATION: "chat"}),
        ("get", {"db.system": "redis", "llm.model_name": "gpt-4.1-mini"}),
        ("handle chat", {"http.route": "/v1/chat/completions", "gen_ai.provider.name": "openai"}),
        ("POST /v1/chat/completions", {}),
        ("auth /v1/chat/completions", {}),
        ("cache lookup", {"gen_ai.system": "openai"}),
        ("check_budget", {}),
        ("create", {OPERATION: "create_agent", "gen_ai.provider.name": "openai"}),
    ],
)
def test_a_span_that_is_only_stamped_with_the_model_is_no_call(name, attributes):
    call = sent("call", 5, 9, MODEL | USAGE | {OPERATION: "chat"})
    row = summary(plain_root(), sent(name, 0, 1, MODEL | attributes), call)
    assert (row.llm_calls, row.uncached_input) == (1, 100)


@pytest.mark.parametrize("operation", [None, "Chat", "responses", "acompletion", "ask"])
def test_a_call_under_an_unknown_operation_counts_once(operation):
    attributes = MODEL | USAGE | {"gen_ai.response.id": "resp_01a2b3c4d5e6f7"} | {OPERATION: operation}
    row = summary(sent("a", 0, 5, attributes, scope="one"), sent("b", 0, 5, attributes, scope="another"))
    assert (row.llm_calls, row.uncached_input, row.cost_nanos) == (1, 100, 56_000)


@pytest.mark.parametrize(("name", "attributes"), [("call", {OPERATION: "responses"}), ("openai.chat", {})])
def test_such_a_call_without_usage_is_unknown_spend(name, attributes):
    row = summary(plain_root(), sent(name, 0, 5, MODEL | attributes))
    assert (row.llm_calls, row.billable_calls, row.metered_calls) == (1, 1, 0)
