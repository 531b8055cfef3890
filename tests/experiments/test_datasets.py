"""Data sets: cases from runs, their versions, and `forget`."""

import json
from pathlib import Path

import pytest
from support.spans import hex_id, root, write_otlp
from support.talk import assistant, exchange, user

import spanbook

LONG = "Please cancel the second order, not the first. " * 200


@pytest.fixture
def recorded(cli):
    def record(*runs, flags=("--record",)):
        cli("import", write_otlp(Path("runs.json"), [span for run in runs for span in run]), *flags)

    return record


def asked(name, text, answer="Done.", **given):
    return exchange(hex_id(name, 16), [user(text)], answer, **given)


def cases(cli, name="bad"):
    return cli.json("dataset", "show", name)["cases"]


def import_cases(cli, *given, flags=()):
    Path("cases.jsonl").write_text("".join(json.dumps(each) + "\n" for each in given))
    return cli.json("dataset", "import", "bad", "cases.jsonl", *flags)


def test_a_run_gives_its_whole_input_and_only_a_passing_one_its_answer(cli, recorded, each_control):
    recorded(asked("wrong", LONG, scenario="cancel"), asked("right", "Hi", "Hello.", start=500))
    cli("score", hex_id("right", 16), "verdict", "pass")
    assert cli.json("dataset", "add", "bad", hex_id("wrong", 16), "last")["added"] == 2
    wrong, right = cases(cli)
    assert wrong == {"id": "cancel", "input": LONG, "expected": None, "metadata": {"run": hex_id("wrong", 16)}}
    assert (right["input"], right["expected"]) == ("Hi", "Hello.")


def test_a_stated_request_keeps_its_shape(cli):
    spanbook.init(record="content")
    with spanbook.run(request={"order": 7, "items": ["a", "b"]}):
        pass
    cli("dataset", "add", "bad", "last", "--expected", '{"refund": true}')
    [case] = cases(cli)
    assert (case["input"], case["expected"]) == ({"order": 7, "items": ["a", "b"]}, {"refund": True})


def test_a_later_turn_comes_with_its_history(cli, recorded):
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"order":7}'}}
    history = [
        user("Where is order 7?"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
        assistant("It has shipped."),
        user("Cancel it."),
    ]
    recorded(exchange(hex_id("turn", 16), [{"role": "system", "content": "Be kind."}, *history], "No."))
    cli("dataset", "add", "bad", "last")
    assert cases(cli)[0]["input"] == history


@pytest.mark.slow
def test_filters_add_each_input_once_and_say_what_they_left_out(cli, recorded):
    recorded(*(asked(f"r{n}", f"Question {n % 2}", start=n, scenario="same") for n in range(5)))
    recorded([root(9, 10, trace=hex_id("bare", 16), scenario="same")], flags=())
    result = cli.json("dataset", "add", "bad", "--scenario", "same", "--limit", "5")
    assert (result["added"], result["unchanged"]) == (2, 2)
    assert "Left out 1 run" in result["notes"][0] and "newest 5 of 6" in result["notes"][1]
    assert cli.json("dataset", "add", "bad", "--scenario", "same")["version"] == 1
    assert "name some runs" in cli.error("dataset", "add", "bad")
    assert "no run matches" in cli.error("dataset", "add", "bad", "--scenario", "other")


def test_a_run_without_text_is_refused_with_the_cure(cli, recorded):
    recorded(asked("quiet", "Hi"), flags=())
    assert "--record" in cli.error("dataset", "add", "bad", "last")
    assert cli.json("dataset", "list") == {"datasets": []}


def test_a_scrubbed_input_is_pointed_out(cli, recorded):
    recorded(asked("mail", "Write to someone@example.com"))
    assert "stands for private text" in cli("dataset", "add", "bad", "last").out
    assert "example.com" not in cases(cli)[0]["input"]


def test_each_change_is_a_version_and_old_ones_stay(cli, each_control):
    import_cases(cli, {"id": "a", "input": "x"}, {"id": "b", "input": "y", "expected": 1})
    cli("dataset", "edit", "bad", "a", "--expected", "yes")
    assert import_cases(cli, {"id": "b", "input": "y", "expected": 1})["version"] == 2
    assert import_cases(cli, {"id": "b", "input": "y", "expected": True}, {"id": "c", "input": "z"})["changed"] == 1
    cli("dataset", "remove", "bad", "c")
    assert import_cases(cli, {"id": "b", "input": "y", "expected": True}, flags=["--replace"])["removed"] == 1
    found = [[(each["id"], each["expected"]) for each in cases(cli, f"bad@{n}")] for n in range(1, 6)]
    assert found == [
        [("a", None), ("b", 1)],
        [("a", "yes"), ("b", 1)],
        [("a", "yes"), ("b", True), ("c", None)],
        [("a", "yes"), ("b", True)],
        [("b", True)],
    ]
    assert "latest is 5" in cli.error("dataset", "show", "bad@6")
    assert "no case 'a'" in cli.error("dataset", "remove", "bad", "b", "a")
    assert len(cases(cli)) == 1
    cli("dataset", "remove", "bad")
    assert "no data set is named 'bad'" in cli.error("dataset", "show", "bad")


@pytest.mark.slow
def test_forget_reaches_every_version_and_an_exported_copy_is_not_taken_back(cli, recorded, home):
    recorded(asked("gone", "The canary sings"), asked("kept", "Hello"))
    cli("dataset", "add", "bad", hex_id("gone", 16), hex_id("kept", 16))
    cli("dataset", "edit", "bad", cases(cli)[0]["id"], "--expected", "The canary stops")
    assert cli.json("dataset", "export", "bad", "copy.csv")["cases"] == 2
    assert "name a file" in cli.error("dataset", "export", "bad", "--json")
    assert cli.json("forget", hex_id("gone", 16))["cases"] == 1
    assert "forgotten run" in cli("dataset", "import", "again", "copy.csv").out
    assert [each["input"] for name in ("bad@1", "bad", "again") for each in cases(cli, name)] == ["Hello"] * 3
    assert b"canary" not in (home / "control.sqlite").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("subject", [["--session", "chat-1"], [hex_id("old", 16)]])
def test_forget_reaches_a_case_whose_run_retention_has_deleted(cli, recorded, each_control, subject):
    recorded(asked("old", "The canary sings", session="chat-1"))
    cli("dataset", "add", "bad", "last")
    cli("prune", "--summaries", "1d")
    assert cli.json("runs")["total"] == 0 and len(cases(cli)) == 1
    assert "Deleted 1 case" in cli("forget", *subject).out
    assert cases(cli, "bad@1") == []


def test_the_runs_of_a_failure_mode_become_cases(cli):
    spanbook.init(record="content")
    for number in range(6):
        with spanbook.run("shop", request=f"question {number}"), spanbook.tool("find") as call:
            if number < 4:
                call.fail(TimeoutError() if number else KeyError())
    spanbook.shutdown()
    [mode] = [each for each in cli.json("triage")["modes"] if each["runs"] == 3]
    cli("dataset", "add", "slow", "--mode", mode["id"])
    assert [case["input"][-1] for case in cli.json("dataset", "show", "slow")["cases"]] == ["1", "2", "3"]
    assert "00000000" in cli.error("dataset", "add", "slow", "--mode", "00000000")
