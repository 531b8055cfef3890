"""A run reads as what was said, each message once, however its prompts repeat and rewrite their history."""

import json
import random
import tempfile

import pytest
from support.effort import lines_run
from support.spans import LONG_AFTER, T0, TRACE, chat, hex_id, root, span, tool

from spanbook.analysis.conversation import read_conversation
from spanbook.analysis.run import Run
from spanbook.content.files import ContentStore, whole_content
from spanbook.ingest.dialects.message_events import keep_order
from spanbook.ingest.dialects.translate import translate_records
from spanbook.model import attrs
from spanbook.model.records import MILLISECOND, Log, Span
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings


def user(text):
    return {"role": "user", "content": text}


def model(text=None, *calls):
    listed = [{"id": id, "function": {"name": name, "arguments": json.dumps({"n": n})}} for id, name, n in calls]
    return {"role": "assistant", "content": text, "tool_calls": listed}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def call(start, prompt, answer=None, parent="root", *, label=None, **given):
    said = {attrs.INPUT_MESSAGES: list(prompt), attrs.OUTPUT_MESSAGES: answer and [answer]}
    return chat(label or f"call {start}", start, start + 5, parent, **said | given)


def recorded(*records):
    with tempfile.TemporaryDirectory() as home:
        store = ContentStore(home)
        records = list(map(Redactor(Settings(home=home), "key", store.put).record, records))
        content = whole_content(store.lines(store.content_path(TRACE)))
    spans = [each for each in records if isinstance(each, Span)]
    return Run(TRACE, spans, (), LONG_AFTER), [each for each in records if isinstance(each, Log)], content


def conversation(*records):
    return read_conversation(*recorded(root(0, 10**6), *records))


def texts(*records):
    return ["  " * message.depth + str(message.text) for message in conversation(*records).messages]


@pytest.mark.parametrize("seed", range(24))
def test_a_conversation_reads_as_it_was_had(seed):
    """With few distinct words, parallel tools, retries, a changing system prompt and answers that went unrecorded."""
    draw, history, calls, expected = random.Random(seed), [], [], []
    records_answers, has_ids = seed % 2, seed % 3
    for step in range(30):
        if not history or history[-1]["role"] == "assistant":
            history.append(user(draw.choice(["yes", "go on"])))
            expected.append(history[-1]["content"])
        asked = [(f"c{n}" if has_ids else None, "look", n) for n in range(draw.choice([0, 0, 1, 2]) * (step < 29))]
        answer = model(draw.choice(["OK", "Done"]), *asked)
        prompt = [{"role": "system", "content": f"Step {step * (seed % 4 == 1)}"}, *history]
        if draw.random() < 0.2:
            calls.append(call(step * 100, prompt, status="error"))
        calls.append(call(step * 100 + 10, prompt, answer if records_answers or step == 29 else None))
        history += [answer, *(result(id, f"seen {n}") for id, _, n in asked)]
        expected += [answer["content"], *(f"seen {n}" for _, _, n in asked)]
    assert [each.text for each in conversation(*calls).messages if each.role != "system"] == expected


@pytest.mark.parametrize("window", [2, 3, 4])
def test_a_sliding_window_repeats_nothing_and_loses_no_repeated_word(window):
    history, calls = [], []
    for step in range(8):
        history.append(user("yes"))
        calls.append(call(step * 10, history[-window:], answer := model(f"answer {step}")))
        history.append(answer)
    assert texts(*calls) == [each["content"] for each in history]


def test_compacted_history_shows_its_summary_once():
    before = [user("a"), model("b"), user("c")]
    after = [user("summary"), user("c"), model("d"), user("e")]
    calls = call(0, before[:1], before[1]), call(10, before, model("d")), call(20, after, model("f"))
    assert texts(*calls, call(30, [*after, model("f"), user("g")])) == ["a", "b", "c", "d", "summary", "e", "f", "g"]


def test_a_result_that_is_cleared_from_the_history_keeps_its_text():
    asks = model(None, ("c1", "look", 1))
    calls = call(0, [user("a")], asks), call(10, [user("a"), asks, result("c1", "long")], model("b"))
    cleared = call(20, [user("a"), asks, result("c1", "[cleared]"), model("b"), user("c")])
    assert texts(*calls, cleared) == ["a", "long", "b", "c"]


def test_two_records_of_one_call_are_one_and_a_second_try_is_not():
    first = call(0, [user("a")], model("b"), response="one")
    parts = [{"role": "user", "parts": [{"type": "text", "content": "a"}]}]
    assert texts(first, call(1, parts, model("b"), input=7)) == ["a", "b"]
    assert texts(call(0, [user("a")], model("b")), call(10, [user("a")], model("b"))) == ["a", "b", "b"]


def test_a_question_without_history_is_shown_when_it_is_asked_again():
    calls = [call(10 * n, [user(text)], model(f"answer {n}")) for n, text in enumerate(["yes", "no", "yes"])]
    assert texts(*calls) == ["yes", "answer 0", "no", "answer 1", "yes", "answer 2"]


def test_tools_are_joined_to_their_spans_by_id_by_arguments_and_by_name():
    asks = model(None, ("c1", "look", 1), ("c2", "look", 2), ("c3", "look", 3), ("c4", "pay", 4), ("c5", "wait", 5))
    found = conversation(
        call(0, [user("a")], asks),
        tool("third", 10, 11, tool="look", call_id="c3", result="3"),
        tool("second", 12, 13, tool="look", arguments={"n": 2}, result="2"),
        tool("fourth", 14, 15, tool="pay", ok=False),
        tool("unasked", 16, 17, tool="log", result="6"),
        call(20, [user("a"), asks, result("c4", "4"), result("c1", "1")]),
    ).messages[1:]
    labels = ["call 0", "second", "third", "fourth", "call 0", "unasked"]
    assert [each.span for each in found] == list(map(hex_id, labels))
    assert [each.text for each in found] == ["1", "2", "3", "4", None, "6"]
    assert [each.tool for each in found if each.failed] == ["pay"]


def test_an_answer_seen_only_in_the_next_prompt_comes_before_its_tool():
    prompt = [user("a"), model("b", ("c1", "look", 1)), result("c1", "c")]
    found = conversation(call(0, prompt[:1]), tool("look", 10, 11, call_id="c1"), call(20, prompt)).messages
    assert [(each.text, each.span) for each in found[1:]] == [("b", hex_id("call 0")), ("c", hex_id("look"))]


def test_sub_agents_that_run_together_each_follow_their_call():
    asks = model(None, ("c1", "delegate", 1), ("c2", "delegate", 2))
    records = [
        call(0, [user("a")], asks),
        call(90, [user("a"), asks, result("c1", "1"), result("c2", "2")], model("z")),
    ]
    for n in (1, 2):
        records += [
            tool(f"tool {n}", 10, 80, tool="delegate", call_id=f"c{n}"),
            span(f"agent {n}", "agent", 10, 80, f"tool {n}"),
            call(20 + n, [user("task")], model(f"b{n}"), f"agent {n}"),
            call(40 + n, [user("task"), model(f"b{n}"), user("more")], model(f"c{n}"), f"agent {n}"),
        ]
    inner = [["  task", f"  b{n}", "  more", f"  c{n}"] for n in (1, 2)]
    assert texts(*records) == ["a", "1", *inner[0], "2", *inner[1], "z"]


def test_a_handoff_continues_the_main_conversation():
    found = conversation(
        *(span(name, "agent", start, start + 10) for name, start in (("triage", 0), ("billing", 10))),
        call(1, [user("a")], model("b"), "triage"),
        call(11, [user("a"), model("b")], model("c"), "billing"),
    )
    said = [(each.text, each.agent, each.depth) for each in found.messages]
    assert (said, found.answer) == ([("a", "triage", 0), ("b", "triage", 0), ("c", "billing", 0)], "c")


def test_the_request_is_this_runs_and_the_answer_is_no_helpers():
    prompt = [user("old"), model("reply"), user("<context>"), user("new")]
    found = conversation(call(0, prompt, model("answer")), call(10, [user("Name it")], model("Title"), helper=True))
    assert (found.request, found.answer) == ("new", "answer")
    assert [each.text for each in found.messages if each.is_history] == ["old", "reply"]


def test_a_prefilled_answer_makes_no_history():
    assert conversation(call(0, [user("a"), model("{")], model("}"))).request == "a"


def test_a_forced_tool_is_the_answer_and_a_stated_request_is_the_first_message():
    answered = call(0, [], model(None, ("c", "grade", 1)), **{attrs.TOOL_FORCED: True})
    found = read_conversation(*recorded(root(request="a"), answered))
    assert (found.messages[0].text, found.request, found.answer) == ("a", "a", '{"n":1}')


def test_a_run_without_text_has_no_messages():
    assert conversation(chat("call", 0, 5), tool("look", 6, 7)).messages == []


@pytest.mark.parametrize("cut", [0, 2])
def test_message_logs_of_one_millisecond_keep_their_order_and_their_repeats(cut):
    prompt = [user("yes"), model("OK"), user("yes"), model("Sure"), user("yes")]
    logs = [
        Log(T0 + MILLISECOND, "INFO", f"gen_ai.{each['role']}.message", {}, TRACE, hex_id("call"), dict(each))
        for each in prompt
    ]
    keep_order([root(), *logs[:cut]] if cut else [])
    keep_order(logs[cut:])
    assert texts(chat("call", 0, 5), *translate_records(reversed(logs))) == [each["content"] for each in prompt]


def test_the_work_grows_with_the_messages_and_not_with_their_repeats():
    def work(turns):
        history, calls = [user("a")], []
        for n in range(turns):
            calls += [
                call(n * 10, history, asks := model(None, (f"c{n}", "look", n))),
                tool(f"t{n}", n * 10 + 6, n * 10 + 7),
            ]
            history += [asks, result(f"c{n}", str(n))]
        given = recorded(root(0, 10**6), *calls)
        return lines_run(lambda: read_conversation(*given))

    assert work(60) < 3.3 * work(20)


def exported(scope, *events):
    logs = [
        Log(T0 + at * MILLISECOND, "INFO", event, {"session.id": TRACE} | fields, scope=scope)
        for at, (event, fields) in enumerate(events, 1)
    ]
    return [each.text for each in read_conversation(*recorded(*translate_records(logs))).messages]


def test_coding_agents_own_exports_give_their_prompts_and_answers():
    claude = ("user_prompt", {"prompt": "a"}), ("assistant_response", {"response": "b"})
    assert exported("com.anthropic.claude_code.events", *claude) == ["a", "b"]
    chunks = json.dumps([{"candidates": [{"content": {"parts": [{"text": text}]}}]} for text in ("b", "c")])
    gemini = ("user_prompt", {"prompt": "a"}), ("api_response", {"response_text": chunks})
    assert exported("gemini-cli", *gemini) == ["a", "bc"]
