"""What is taken from content before the redactor drops it."""

import json

import pytest
from support.foreign import logged, plain_root, sent, spans_of, summary, translated
from support.spans import TRACE, hex_id, write_otlp

from spanbook.model.records import Event, Log, Score

CITY = {"city": "Paris"}


def tool_message(number):
    return {"content": "18C", "type": "tool", "id": f"lc_{number}", "tool_call_id": f"call_{number}"}


TOOLS = {
    "openinference": lambda n, result: {
        "openinference.span.kind": "TOOL",
        "tool.name": "t",
        "input.value": CITY,
        "output.value": {"type": "tool", "data": tool_message(n) | {"content": result}},
    },
    "openllmetry": lambda n, result: {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "t",
        "traceloop.entity.input": {"input_str": "", "inputs": CITY, "metadata": {"langgraph_step": n}},
        "traceloop.entity.output": {"output": {"lc": 1, "kwargs": tool_message(n) | {"content": result}}},
    },
    "langfuse": lambda n, result: {
        "langfuse.observation.type": "tool",
        "langfuse.observation.input": CITY,
        "langfuse.observation.output": tool_message(n) | {"content": result},
    },
    "mlflow": lambda n, result: {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": CITY, "mlflow.spanOutputs": result},
    "vercel": lambda n, result: {
        "ai.operationId": "ai.toolCall",
        "ai.toolCall.name": "t",
        "ai.toolCall.args": CITY,
        "ai.toolCall.result": result,
    },
    "gcp.vertex.agent": lambda n, result: {
        "gen_ai.tool.name": "t",
        "gcp.vertex.agent.tool_call_args": CITY,
        "gcp.vertex.agent.tool_response": result,
    },
    "com.anthropic.sdk.python": lambda n, result: {
        "gen_ai.tool.name": "t",
        "gen_ai.tool.call.arguments": CITY,
        "anthropic.tool_result.content": result,
    },
    "pydantic-ai": lambda n, result: {"gen_ai.tool.name": "t", "tool_arguments": CITY, "tool_response": result},
}


def three_tools(make, scope, results):
    spans = [sent(f"t{n}", n, n + 1, make(n, result), name="t", scope=scope) for n, result in enumerate(results)]
    return summary(plain_root(), *spans)


@pytest.mark.parametrize("scope", TOOLS)
def test_spinning_is_found_in_every_dialect_and_only_where_results_repeat(scope):
    assert three_tools(TOOLS[scope], scope, "aaa").codes == ["spinning"]
    assert three_tools(TOOLS[scope], scope, "abc").codes == []


def test_spinning_is_found_in_the_events_of_strands():
    def call(n):
        events = (
            Event("gen_ai.tool.message", 1, {"content": "{}", "id": str(n)}),
            Event("gen_ai.choice", 2, {"message": "x", "id": str(n)}),
        )
        return sent(
            f"t{n}", n, n + 1, {"gen_ai.operation.name": "execute_tool"}, name="t", scope="strands.t", events=events
        )

    assert summary(plain_root(), *map(call, range(3))).codes == ["spinning"]


@pytest.mark.parametrize(
    ("scope", "attributes"),
    [
        ("", {"openinference.span.kind": "TOOL", "input.value": "__REDACTED__", "output.value": "__REDACTED__"}),
        (
            "gcp.vertex.agent",
            {"gen_ai.tool.name": "t", "gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"},
        ),
    ],
)
def test_hidden_content_is_not_spinning(scope, attributes):
    row = three_tools(lambda *_: attributes, scope, "abc")
    assert (row.tool_calls, row.codes) == (3, [])


# A response that asks for the tool `t`, and the message that answers it.
TURNS = {
    "chat": (
        {
            "choices": [
                {
                    "message": {
                        "role": "assistant",
                        "tool_calls": [{"id": "c", "type": "function", "function": {"name": "t"}}],
                    }
                }
            ]
        },
        {"role": "tool", "tool_call_id": "c", "content": "x"},
    ),
    "responses": (
        {"output": [{"type": "function_call", "id": "fc_1", "call_id": "c", "name": "t"}]},
        {"type": "function_call_output", "call_id": "c", "output": "x"},
    ),
    "anthropic": (
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "t"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]},
    ),
    "gemini": (
        {"candidates": [{"content": {"role": "model", "parts": [{"function_call": {"name": "t"}}]}}]},
        {"role": "user", "parts": [{"function_response": {"name": "t"}}]},
    ),
    "bedrock": (
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "t"}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c"}}]},
    ),
}
ASKED, SAID = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "so"}


def two_calls(response, second_prompt, tools=None, **fields):
    kind = {"mlflow.spanType": '"CHAT_MODEL"'}
    first = sent("a", 0, 1, kind | {"mlflow.spanInputs": {"messages": [ASKED]}, "mlflow.spanOutputs": response})
    second = sent("b", 2, 3, kind | {"mlflow.spanInputs": {"messages": second_prompt, "tools": tools}}, **fields)
    return summary(plain_root(), first, second)


@pytest.mark.parametrize("api", TURNS)
def test_a_request_is_an_orphan_only_if_the_conversation_goes_on_without_its_result(api):
    response, result = TURNS[api]
    # Its result may be in the text.
    assert two_calls(response, [ASKED, SAID, ASKED]).orphan_tool_calls == 0
    repeated = {"role": "assistant", "tool_calls": [{"type": "function", "id": "c", "function": {"name": "t"}}]}
    assert two_calls(response, [ASKED, repeated, ASKED]).orphan_tool_calls == 1
    assert two_calls(response, [ASKED, SAID, result]).orphan_tool_calls == 0
    # A structured answer, and then another conversation.
    assert two_calls(response, [ASKED]).orphan_tool_calls == 0
    assert two_calls(response, [ASKED, repeated, ASKED], tools=["others"]).orphan_tool_calls == 0
    assert two_calls(response, [ASKED, repeated, ASKED], dropped=3).orphan_tool_calls == 0


def test_a_structured_answer_is_not_read_as_the_providers_response():
    answer = {"openinference.span.kind": "LLM", "output.value": {"id": "patient-7", "model": "Corolla"}}
    [call] = spans_of(sent("call", 0, 1, answer))
    assert list(call.attributes) == ["output.value"]


def long_chat():
    attributes = {
        "session.id": "s",
        "llm.model_name": "gpt-4.1-mini",
        "llm.token_count.prompt": 9,
        "llm.token_count.completion": 1,
    }
    for number in range(200):
        attributes[f"llm.input_messages.{number}.message.role"] = "user"
        attributes[f"llm.input_messages.{number}.message.content"] = f"line {number}"
    return sent("call", 0, 900, attributes, dropped=2)


def test_a_long_flattened_chat_is_one_value_in_order_and_keeps_its_session_model_and_usage(cli, tmp_path):
    [call] = spans_of(long_chat())
    assert len(call.attributes) < 10
    assert [each["content"] for each in json.loads(call.attributes["gen_ai.input.messages"])] == [
        f"line {number}" for number in range(200)
    ]
    cli("import", write_otlp(tmp_path / "chat.json", [plain_root(), long_chat()]))
    assert cli.rows("SELECT session, model, uncached_input, complete FROM runs") == [["s", "gpt-4.1-mini", 9, False]]
    assert "dropped 2 items" in cli("digest").out


def test_an_outermost_chain_or_step_is_not_a_stray_root():
    assert summary(sent("root", 0, 9, {"openinference.span.kind": "CHAIN"}, None, name="turn")).problems == []


def test_logfires_lines_become_logs_and_its_notices_nothing():
    line = {"logfire.span_type": "log", "logfire.level_num": 13, "logfire.msg": "hello Ann"}
    [log] = translated(sent("hello {name}", 1, 1, line), sent("p", 0, 0, {"logfire.span_type": "pending_span"}))
    assert (type(log), log.level, log.event, log.body, log.span_id) == (
        Log,
        "WARN",
        "hello {name}",
        "hello Ann",
        hex_id("root"),
    )


def test_an_evaluation_result_becomes_a_score_from_a_log_or_a_span():
    def result(name, **given):
        return {"gen_ai.evaluation.name": name} | {
            f"gen_ai.evaluation.score.{key}": each for key, each in given.items()
        }

    event = "gen_ai.evaluation.result"
    records = translated(
        logged(event, 5, "", result("relevance", value=0.5, label="fair"), trace_id=TRACE, span_id="ab"),
        sent("root", 0, 9, {}, None, events=(Event(event, 1, result("verdict", value=0)),)),
        logged(event, 5, "", result("untraced", value=1)),
        logged(event, 5, "", result("empty"), trace_id=TRACE),
    )
    assert [
        (each.run, each.name, each.value, each.label, each.span_id) for each in records if isinstance(each, Score)
    ] == [
        (TRACE, "relevance", 0.5, "fair", "ab"),
        (TRACE, "verdict", 0.0, "fail", hex_id("root")),
    ]


@pytest.mark.parametrize("apart", [True, False])
def test_a_prompt_is_measured_as_its_system_text_and_tools_and_the_rest(apart):
    def sizes(system, tool, question):
        messages = [{"role": "user", "content": question}]
        given = {"gen_ai.operation.name": "chat", "gen_ai.tool.definitions": [{"name": tool}]}
        if apart:
            given["gen_ai.system_instructions"] = system
        else:
            messages.insert(0, {"role": "system", "content": system})
        [call] = spans_of(sent("chat", 0, 1, given | {"gen_ai.input.messages": messages}))
        return call.attributes["spanbook.prompt.system_bytes"], call.attributes["spanbook.prompt.context_bytes"]

    system, context = sizes("s", "t", "q")
    assert sizes("s" * 101, "t" * 11, "q") == (system + 110, context)
    assert sizes("s", "t", "q" * 51) == (system, context + 50)
