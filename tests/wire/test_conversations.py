"""What is worked out across calls: attempts, tools, and the cache."""

import asyncio
import gc
import json
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from support.conversations import conversations
from support.leaks import API_KEY, EMAIL, PROMPT, leaks
from support.model_server import Turn
from support.wire import QUESTION, ask, client_for, request_for, script, traced

import spanbook
from spanbook.model import attrs
from spanbook.settings import Settings
from spanbook.storage.store import Store
from spanbook.testing import capture

SEARCH = ("search", {"query": "refunds"})


def kept_content(captured, run, fingerprints):
    with Store(Settings(home=str(captured.home))).read() as snapshot:
        return snapshot.content.read(run.id, set(fingerprints))


def findings(captured):
    return {finding.code: finding for finding in captured.digest().findings}


def converse(model, run_tool=lambda name, arguments: "nothing found", messages=QUESTION):
    """An agent loop. A tool that returns None has its result dropped."""
    messages = list(messages)
    while calls := (message := ask(model, messages=messages).json()["choices"][0]["message"]).get("tool_calls"):
        messages.append(message)
        for call in calls:
            if result := run_tool(call["function"]["name"], json.loads(call["function"]["arguments"])):
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


@pytest.mark.parametrize("in_a_run", [True, False])
def test_the_same_request_after_a_failure_is_another_attempt(in_a_run, model, captured):
    model.script(Turn(status=429), Turn(cut_after=0), Turn())
    with spanbook.run("r") if in_a_run else client_for(model):
        ask(model)
        captured.clock.advance(2)
        with pytest.raises(httpx2.RemoteProtocolError):
            ask(model)
        ask(model)
    digest, call = captured.digest(), captured.spans()[-1]
    assert (digest.llm_calls, digest.retries, digest.llm_errors, digest.stop_reason) == (1, 2, 0, "done")
    assert [event.attributes[attrs.ERROR_TYPE] for event in call.events] == ["429", "RemoteProtocolError"]
    assert round(call.events[0].attributes[attrs.RETRY_DELAY_MS], -2) == 2000
    assert (call.attributes[attrs.TTFB_SECONDS] < 1, digest.tokens.output) == (True, 50)
    assert attrs.ERROR_TYPE not in call.attributes


@pytest.mark.parametrize(
    ("statuses", "counts", "calls", "retries"),
    [
        ((200, 200), (None, None), 2, 0),
        ((400, 200), (None, None), 2, 0),
        ((500, 500, 500, 200), (0, 1, 0, 1), 2, 2),
    ],
    ids=["after a success", "after a refusal", "after the client gave up"],
)
def test_a_repeat_is_a_new_call(statuses, counts, calls, retries, model, captured):
    model.script(*(Turn(status=status) for status in statuses))
    path, body = request_for("chat")
    with spanbook.run("r"), client_for(model) as client:
        for count in counts:
            client.post(path, json=body, headers={} if count is None else {"x-stainless-retry-count": str(count)})
    assert (captured.digest().llm_calls, captured.digest().retries) == (calls, retries)


def test_a_retrying_transport_is_seen_through_even_if_it_leaves_responses_open(model, captured):
    class Retrying(httpx2.HTTPTransport):
        def handle_request(self, request):
            self.responses = [super().handle_request(request), super().handle_request(request)]
            return self.responses[-1]

    model.script(Turn(status=503))
    path, body = request_for("chat")
    with httpx2.Client(transport=Retrying(verify=False), headers={"x-stainless-retry-count": "0"}) as client:
        client.post(model.url + path, json=body)
    assert (captured.digest().llm_calls, captured.digest().retries, captured.digest().llm_errors) == (1, 1, 0)


def test_a_refused_call_says_why(model, captured):
    model.script(Turn(status=401))
    ask(model)
    [span] = captured.spans()
    assert (span.status, span.message, span.attributes[attrs.ERROR_CLASS]) == (
        "error",
        "[…] failure",
        "permission",
    )


def test_spinning_is_found_in_an_agent_without_decorators(model, captured):
    model.script(*[Turn(tools=[SEARCH])] * 3)
    with spanbook.run("r"):
        converse(model, lambda name, arguments: captured.clock.advance(2) or "nothing found")
    tools = [span for span in captured.spans() if span.kind == "tool"]
    assert [(span.attributes[attrs.INFERRED], round((span.end_ns - span.start_ns) / 1e9)) for span in tools] == [
        (True, 2)
    ] * 3
    assert list(findings(captured)) == ["spinning"]


def test_a_dropped_result_is_an_orphan(model, captured):
    model.script(Turn(tools=[SEARCH, ("lookup", {})]))
    with spanbook.run("r"):
        converse(model, lambda name, arguments: name == "search" and "found")
    assert captured.digest().tool_calls == 1
    assert "lookup" in findings(captured)["orphan_tool_call"].fact


def test_a_final_structured_answer_is_no_orphan_when_another_conversation_follows(model, captured):
    model.script(Turn(tools=[("final_result", {})]))
    with spanbook.run("r"):
        ask(model)
        ask(model, messages=[{"role": "user", "content": "Another task"}])
    assert findings(captured) == {}


def test_a_decorated_tool_is_not_counted_again_as_inferred(model, captured):
    @spanbook.tool
    def search(query):
        captured.clock.advance(1)
        return "found"

    model.script(Turn(tools=[SEARCH, ("search", {"query": "returns"})]), Turn(tools=[("undecorated", {})]))
    with spanbook.run("r"):
        converse(model, lambda name, arguments: search(**arguments) if arguments else "fine")
    assert (captured.digest().tool_calls, findings(captured)) == (3, {})


def test_a_tool_that_the_prompt_reports_as_failed_has_failed(model, captured):
    model.script(Turn(tools=[SEARCH]))
    with spanbook.run("r") as run:
        with spanbook.step():
            reply = ask(model, "anthropic").json()["content"]
        result = {"type": "tool_result", "tool_use_id": reply[0]["id"], "content": "no index", "is_error": True}
        history = [*QUESTION, {"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]
        with spanbook.step():
            ask(model, "anthropic", messages=history)
    assert captured.digest().tool_errors == 1
    assert [span.parent_id for span in captured.spans() if span.kind == "tool"] == [run.context.span_id]


def test_results_without_ids_go_to_their_own_conversations(model, captured):
    def turn(role, **part):
        return {"role": role, "parts": [part]}

    cities = ("Oslo", "Lima")
    model.script(*(Turn(tools=[("weather", {"city": city})]) for city in cities))
    with spanbook.run("r"):
        for city in cities:
            ask(model, "gemini", contents=[turn("user", text=city)])
            captured.clock.advance(10)
        for city in cities:
            asked = turn("model", functionCall={"name": "weather"})
            answer = turn("user", functionResponse={"name": "weather", "response": {"city": city}})
            ask(model, "gemini", contents=[turn("user", text=city), asked, answer])
    tools = [span.attributes for span in captured.spans() if span.kind == "tool"]
    assert [each[attrs.TOOL_ARGUMENTS] == each[attrs.TOOL_RESULT] for each in tools] == [True, True]
    assert captured.digest().orphan_tool_calls == 0


def test_calls_from_a_shared_thread_pool_stay_in_their_runs(model, captured):
    with ThreadPoolExecutor(1) as pool:
        runs = []
        for _ in range(2):
            with spanbook.run("r") as run:
                list(pool.map(ask, [model] * 2))
            runs.append(run.id)
    assert [captured.digest(run).llm_calls for run in runs] == [2, 2]


def marked(text):
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"system": "Today is Tuesday."}, "in the system prompt"),
        ({"tools": [{"name": "search"}]}, "in the tool definitions"),
        ({"second": "edited"}, "in message 2 of the conversation"),
        ({}, "the route lost the cache"),
    ],
)
def test_a_cache_break_says_where_the_prefix_changed(change, cause, model, captured):
    def send(*contents, **more):
        messages = [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(contents)]
        ask(model, "anthropic", messages=messages, **{"system": "Today is Monday."} | more)

    model.script(Turn(prompt=5000, cache_read=4900), Turn(prompt=5100, cache_read=0))
    more = {key: value for key, value in change.items() if key != "second"}
    with spanbook.run("r"):
        send("a", "b", marked("c"))
        send("a", change.get("second", "b"), "c", "d", marked("e"), **more)
    assert cause in findings(captured)["cache_break"].hypothesis


def test_a_long_conversation_keeps_its_model_and_usage(model, captured):
    with spanbook.run("r", session="s-1"):
        ask(model, messages=[{"role": "user", "content": f"message {number}"} for number in range(1500)])
    digest = captured.digest()
    assert (digest.session, digest.model, digest.tokens.output, digest.notes) == ("s-1", "m", 50, [])


@pytest.mark.parametrize("record", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_content_is_kept_only_under_the_switch_and_scrubbed_across_chunks(api, record, model):
    model.script(Turn(text=f"Use {API_KEY} now"), Turn(tools=[("mail", {"to": EMAIL})]))
    with capture(record=record) as captured:
        with spanbook.run("r") as run:
            ask(model, api, stream=True, messages=[{"role": "user", "content": PROMPT}])
            ask(model, api, stream=True)
        outputs = [span.attributes[attrs.OUTPUT_MESSAGES] for span in captured.spans()[1:]]
        assert leaks(Path(captured.home)) == ([PROMPT] if record else [])
        assert captured.digest().request == (PROMPT if record else None)
        if record:
            said, asked = map(kept_content(captured, run, outputs).get, outputs)
            assert said[0]["parts"][0]["content"].startswith("Use [redacted:")
            assert asked[0]["parts"][0]["arguments"]["to"].startswith("[email:")


def test_a_message_that_is_sent_again_is_kept_scrubbed_and_an_edited_one_as_edited(model):
    with capture(record=True) as captured:
        with spanbook.run("r") as run:
            for texts in ([API_KEY], [API_KEY, "yes"], [API_KEY, "no"]):
                ask(model, messages=[{"role": "user", "content": text} for text in texts])
        prompts = [span.attributes[attrs.INPUT_MESSAGES] for span in captured.spans()[1:]]
        kept = kept_content(captured, run, prompts)
        assert [kept[each][-1]["parts"][0]["content"][:10] for each in prompts] == ["[redacted:", "yes", "no"]
        assert leaks(Path(captured.home)) == []


@pytest.mark.slow
def test_prompts_are_not_held_after_their_calls(model):
    spanbook.init()
    long = [{"role": "user", "content": "x" * 500_000}]
    model.script(*[Turn(status=400), Turn(tools=[SEARCH])] * 6)
    ask(model)
    tracemalloc.start()
    for _ in range(10):
        with spanbook.run("r"):
            ask(model, messages=long)
    model.received.clear()
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_500_000


@pytest.mark.slow
@pytest.mark.parametrize("blocking", [True, False])
def test_unexplained_time_says_when_the_event_loop_was_blocked(blocking, cli):
    async def work():
        with spanbook.run("r"):
            with spanbook.tool("search"):
                await asyncio.sleep(0)
            time.sleep(1.05) if blocking else await asyncio.sleep(1.05)

    spanbook.init()
    asyncio.run(work())
    [finding] = cli.json("digest")["findings"]
    assert (finding["code"], "event loop was blocked" in finding["hypothesis"]) == ("unexplained_time", blocking)


@pytest.mark.parametrize("decorated", [False, True])
def test_separate_conversations_that_do_the_same_are_no_loop(decorated, model, captured):
    def search(name, arguments):
        return "nothing found"

    with spanbook.run("evaluation"):
        for _ in range(4):
            model.script(Turn(tools=[SEARCH]), Turn())
            converse(model, spanbook.tool(search) if decorated else search)
    assert (captured.digest().tool_calls, findings(captured)) == (4, {})


def test_a_conversation_about_another_document_is_no_cache_break(model, captured):
    with spanbook.run("batch"):
        for size in (5000, 6000):
            model.script(Turn(prompt=size, cache_read=0, cache_write=size - 10))
            ask(model, "anthropic", messages=[{"role": "user", "content": f"A document of {size} tokens"}])
    assert findings(captured) == {}


@pytest.mark.parametrize(
    ("api", "choice", "orphans"),
    [
        ("chat", {"type": "function", "function": {"name": "route"}}, 0),
        ("chat", "required", 0),
        ("responses", {"type": "function", "name": "route"}, 0),
        ("anthropic", {"type": "tool", "name": "route"}, 0),
        ("anthropic", {"type": "any"}, 0),
        ("anthropic", {"type": "auto"}, 1),
        ("chat", "auto", 1),
    ],
)
def test_a_forced_tool_is_a_structured_answer_and_needs_no_result(api, choice, orphans, model, captured):
    model.script(Turn(tools=[("route", {"to": "billing"})]))
    with spanbook.run("chat"):
        reply = ask(model, api, tools=[{"name": "route"}], tool_choice=choice).json()
        turn = reply.get("output") or [reply["choices"][0]["message"] if api == "chat" else reply]
        later = [*QUESTION, *turn, {"role": "user", "content": "A refund, please"}]
        ask(model, api, messages=later, tools=[{"name": "route"}], tool_choice=choice)
    assert captured.digest().orphan_tool_calls == orphans


@pytest.mark.parametrize(
    ("api", "field", "config"),
    [
        ("gemini", "contents", {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["route"]}}),
        ("bedrock", "messages", {"toolChoice": {"tool": {"name": "route"}}}),
    ],
)
def test_a_tool_can_be_forced_in_a_tool_config(api, field, config, model, captured):
    model.script(Turn(tools=[("route", {"to": "billing"})]))
    path, body = request_for(api, toolConfig=config)
    with spanbook.run("chat"), client_for(model) as client:
        client.post(path, json=body)
        client.post(path, json=body | {field: body[field] * 2})
    assert captured.digest().orphan_tool_calls == 0


def test_a_prompt_is_measured_as_its_system_text_and_the_rest(model, captured):
    model.script(Turn(), Turn())
    for system, question in (("s", "q"), ("s" * 101, "é" * 26)):
        ask(model, messages=[{"role": "system", "content": system}, {"role": "user", "content": question}])
    short, long = (span.attributes for span in captured.spans() if span.kind == "llm")
    assert [long[name] - short[name] for name in (attrs.SYSTEM_BYTES, attrs.CONTEXT_BYTES)] == [100, 51]


@pytest.mark.slow
def test_a_word_said_twice_to_a_provider_that_holds_the_history_is_shown_twice(model, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_RECORD", "1")
    model.script(*[Turn(text="OK")] * 3)
    source = """
        import httpx2
        for previous in (None, "resp_1", "resp_2"):
            body = {"model": "m", "input": "yes", "previous_response_id": previous}
            httpx2.post(os.environ["MODEL_URL"] + "/v1/responses", json=body, verify=False, timeout=120)
    """
    traced(*script(Path("agent.py"), source))
    cli("runs")
    [(_, found)] = conversations()
    assert [each.text for each in found.messages] == ["yes", "OK"] * 3
