"""Triage on a made-up agent that books rooms."""

import json
import random

import numpy as np
import pytest
from support.cli import run_python
from threadpoolctl import threadpool_info, threadpool_limits

from spanbook.model.arguments import identifying_arguments

LOOK, BOOK = ("list_rooms", {}), ("book_room", {"room": "R12", "guests": ["ann", "bo"]})
WRONG_ROOM = ("book_room", {"room": "R99", "guests": ["ann", "bo"]})


def talk(run, *calls, request="A room, please", **labels):
    messages = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": request}]
    for number, (tool, arguments) in enumerate(calls):
        call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "ok"},
        ]
    return {"id": run, "messages": [*messages, {"role": "assistant", "content": f"Done, {run}"}], **labels}


def usual(count=7, **labels):
    return [talk(f"usual-{number}", LOOK, BOOK, **labels) for number in range(count)]


@pytest.mark.parametrize(
    ("calls", "kind", "message", "why"),
    [
        ([WRONG_ROOM], "wrong_arguments", 4, "called book_room with other arguments"),
        ([("releaseRoom", {"room": "R12"})], "unwanted_write", 4, "called book_room; this one called releaseRoom"),
        ([BOOK, BOOK], "unwanted_write", 6, "made 1 call of book_room; this one made 2"),
        ([], "missing_write", None, "called book_room; this one did not"),
    ],
)
def test_the_odd_run_of_a_request_comes_first_without_content(load, calls, kind, message, why):
    result = load([*usual(), talk("odd", LOOK, *calls), talk("apart", LOOK, request="Only looking")])
    odd, *rest = result["runs"]
    assert (odd["run"], odd["basis"], odd["kind"], odd["message"]) == ("odd", "agreement", kind, message)
    assert odd["why"].startswith(f"7 of 7 other runs {why}.")
    assert odd["suspicion"] > 0.5 > max(run["suspicion"] for run in rest)
    assert [(mode["kind"], mode["examples"]) for mode in result["modes"]] == [(kind, ["odd"])]
    assert "book_room" in result["guessed_writes"]


def test_kept_content_is_quoted_and_audited(cli, load):
    result = load([*usual(), talk("odd", LOOK, WRONG_ROOM)], "--record=content")
    assert 'with room "R12"; this one with room "R99"' in result["runs"][0]["why"]
    assert "read" in cli("audit").out


def test_free_text_list_order_and_ids_that_never_recur_make_no_difference(load):
    def booking(number):
        guests = random.Random(number).sample(["ann", "bo", "cy"], 3)
        text = {"why": f"the guest asked for it {number} times", "note": f"Call {number}"}
        return "book_room", {"room": "R12", "guests": guests, "nights": [2, 2.0][number % 2], "ref": number, **text}

    result = load([talk(f"run-{number}", booking(number), task="one") for number in range(9)])
    assert {run["kind"] for run in result["runs"]} == {None}


def with_flag(task, number, is_given, **labels):
    arguments = {"room": f"R{task}"} | ({"notify": True} if is_given else {})
    return talk(f"run-{task}-{number}", ("book_room", arguments), task=str(task), **labels)


def test_an_argument_that_may_be_a_default_makes_no_difference(load):
    result = load([with_flag(task, number, number == 0) for task in range(3) for number in range(5)])
    assert {run["kind"] for run in result["runs"]} == {None}
    assert "taken for defaults" in " ".join(result["notes"])


def test_such_an_argument_counts_if_the_runs_that_gave_it_failed(load):
    runs = [with_flag(task, number, number == 0) for task in range(3) for number in range(5)]
    runs[0]["verdict"], runs[1]["verdict"] = "fail", "pass"
    assert {run["run"] for run in load(runs)["runs"] if run["kind"]} == {"run-0-0", "run-1-0", "run-2-0"}


def test_a_lone_extra_argument_is_not_called_wrong_for_certain(load):
    [odd, *_] = load([with_flag(1, number, number == 0) for number in range(8)])["runs"]
    assert "may be only a default" in odd["why"]


def test_short_choices_addresses_and_nested_json_identify_a_call():
    given = {"reason": "no longer needed", "to": "4 Elm Road Flat 2 York", "more": '{"id": 1, "note": "as told"}'}
    assert identifying_arguments(given) == {"more.id": 1, "reason": given["reason"], "to": given["to"]}


def test_a_passing_run_outside_the_filter_outweighs_the_majority(cli, load):
    load([*usual(task="one"), talk("right", LOOK, WRONG_ROOM, task="one", verdict="pass")])
    runs = cli.json("triage", "--unjudged")["runs"]
    assert [(run["basis"], run["compared_with"], run["suspicion"] > 0.5) for run in runs] == 7 * [
        ("passing_run", "right", True)
    ]


@pytest.mark.slow
def test_a_runs_own_verdict_does_not_move_its_suspicion(cli, load):
    chance, runs = random.Random(0), []
    for number in range(80):
        fails = chance.random() < 0.4
        calls = [LOOK] * chance.randint(1, 3) + [WRONG_ROOM if fails else BOOK]
        runs.append(talk(f"run-{number}", *calls, task=f"task {number // 4}", verdict="fail" if fails else "pass"))
    before = load(runs)
    first = before["runs"][0]
    assert before["quality"]["auroc"] > 0.8 and first["verdict"] == "fail"
    cli("score", first["run"], "verdict", "pass")
    after = next(run for run in cli.json("triage", "--limit", 80)["runs"] if run["run"] == first["run"])
    assert (after["verdict"], after["suspicion"]) == ("pass", first["suspicion"])


def test_without_repeats_or_verdicts_nothing_is_ranked(cli, load):
    result = load([talk(f"run-{number}", BOOK, request=f"Request {number}") for number in range(3)])
    assert {run["suspicion"] for run in result["runs"]} == {None}
    assert "cannot tell" in cli("triage").out


AGENT = """
import spanbook
spanbook.init("rooms")

@spanbook.tool(side_effect="write")
def get_room(room): return "ok"

for room in ("R12", "R12", "R99", "R12"):
    with spanbook.run("rooms", request="A room, please") as run:
        get_room(room)
        run.finish("done")
    if room == "R99":
        print(run.id)
"""


@pytest.mark.slow
def test_a_declared_write_counts_whatever_its_name_until_retention_deletes_it(cli):
    odd = run_python(AGENT).stdout.strip()
    result = cli.json("triage")
    assert (result["runs"][0]["run"], result["runs"][0]["kind"]) == (odd, "wrong_arguments")
    assert result["guessed_writes"] == []
    cli("prune", "--detail", "0s")
    assert cli.rows("SELECT count(action_arguments) + count(request_hash) AS kept FROM runs") in ([[0]], [{"kept": 0}])
    assert "Left out 4 runs" in cli("triage").out


def test_a_setting_overrules_the_name(cli, load, monkeypatch):
    load([*usual(), talk("odd", LOOK, WRONG_ROOM)])
    monkeypatch.setenv("SPANBOOK_READ_TOOLS", "book_*")
    assert cli.json("triage")["modes"] == []


def trips(*optional, write="bookFlight"):
    """Six tasks of four runs, which call each optional tool or not. One run leaves out the write."""
    chance = random.Random(0)
    for task in range(6):
        for trial in range(4):
            calls = [(tool, {"about": chance.randrange(2)}) for tool in optional if chance.random() < 0.6]
            calls += [(write, {"flight": task})] if task or trial else []
            yield talk(f"{task}-{trial}", *calls, task=f"task-{task}")


def suspects(result):
    return [run["run"] for run in result["runs"] if run["suspicion"] > 0.5]


@pytest.mark.parametrize("write", ["bookFlight", "checkIn", "mcp__air__reset_plan"])
def test_lookups_without_a_verb_make_no_run_suspect(load, write):
    result = load(trips("weather", "mcp__air__order_status", "Bash", "TodoWrite", write=write))
    assert suspects(result) == ["0-0"]
    assert result["guessed_writes"] == [write]
    assert any("guessed to be reads" in note and "weather" in note for note in result["notes"])


def test_a_write_that_only_some_runs_make_stays_one_if_its_name_or_a_setting_says_so(load, monkeypatch):
    monkeypatch.setenv("SPANBOOK_WRITE_TOOLS", "goodwill")
    result = load(trips("goodwill", "refundFare"))
    assert {mode["tool"] for mode in result["modes"]} >= {"goodwill", "refundFare"}


def test_a_memo_of_one_word_does_not_identify_a_call():
    assert identifying_arguments({"memo": "Rent", "note": "CN-12", "to": "bo"}) == {"note": "CN-12", "to": "bo"}


def test_a_failure_that_only_a_result_shows_has_a_template_without_private_text(cli, load):
    runs = usual(4)
    results = [
        "Error: permission denied for Zelda",
        "Error: permission denied for Quux",
        '{"error": "rate limit exceeded"}',
    ]
    for run, result in zip(runs, results, strict=False):
        run["messages"][3]["content"] = result
    errors = {mode["template"]: len(mode["examples"]) for mode in load(runs)["modes"] if mode["kind"] == "tool_error"}
    assert errors == {"permission denied": 2, "rate limit exceeded": 1}
    assert "Zelda" not in str(cli.rows("SELECT * FROM spans"))


def test_learning_takes_one_blas_thread_and_gives_the_others_back(load, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, solve = [], np.linalg.solve
    monkeypatch.setattr(np.linalg, "solve", lambda *given: seen.append(seen[0] if seen else threads()) or solve(*given))
    with threadpool_limits(2, "blas"):
        load(talk(f"run-{n}", BOOK, task=f"task-{n}", verdict=["pass", "fail"][n % 2]) for n in range(20))
        assert (seen[0], threads()) == ({1}, {2})


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("Request timeout", "timed out"),
        ("No such order", "not found"),
        ("Duplicate key", "already exists"),
        ("Connection refused", "service unavailable"),
        ("Invalid date", "invalid input"),
        ("The room is taken", ""),
    ],
)
def test_a_cause_in_a_result_comes_through_the_redactor(load, said, cause):
    runs = usual(1)
    runs[0]["messages"][3]["content"] = f"Error: {said}"
    assert [mode["template"] for mode in load(runs)["modes"]] == [cause]


def test_agents_with_the_same_quality_share_a_line(cli):
    source = """
import spanbook
spanbook.init()
for name in "ab":
    with spanbook.run(name), spanbook.tool("look"): pass
"""
    run_python(source)
    assert cli("triage").out.count("cannot tell") == 1
