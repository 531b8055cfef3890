"""Traps in the agents' formats, on generated logs."""

import json
import sys

import pytest
from support.agent_logs import Claude, Codex, Transcript, just_now
from support.cli import codes

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MESSAGE = "msg_01Gh1K3VvEL4VYfME3vMebbR"


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def claude(logs):
    (transcript := Claude(logs)).ask()
    return transcript


def calls_and_output(digest):
    return digest["llm_calls"], digest["tokens"]["output"]


def test_the_largest_output_of_a_response_wins_also_when_it_comes_in_a_later_import(claude, logs, cli):
    claude.answer(id=MESSAGE, output=9, stop=None)
    claude.answer(id=MESSAGE, output=9, stop=None)
    cli("import", logs)
    assert cli.json("usage")["total"]["at_least_calls"] == 1
    claude.answer(id=MESSAGE, output=159)
    total = cli.json("usage")["total"]
    assert (*calls_and_output(total), total["at_least_calls"]) == (1, 159, 0)


def test_rows_of_one_response_count_once_without_a_request_id(claude, logs, cli):
    for fields in ({}, {"requestId": None}, {"requestId": ""}):
        claude.answer(id=MESSAGE, **fields)
    assert calls_and_output(cli.json("digest", logs)) == (1, 10)


def test_a_side_question_that_replays_a_response_does_not_count_it_again(claude, logs, cli):
    claude.answer(id=MESSAGE, requestId="req_1")
    aside = Claude(logs, claude.now, claude.session, "{session}/subagents/agent-aside.jsonl", isSidechain=True)
    aside.answer(id=MESSAGE, requestId="req_2")
    aside.ask("By the way?")
    aside.answer(output=5)
    assert calls_and_output(cli.json("digest", logs)) == (2, 15)


def test_an_advisor_is_billed_apart_at_its_own_price(claude, logs, cli):
    advice = {"type": "advisor_message", "model": "claude-opus-4-5", "input_tokens": 1000, "output_tokens": 200}
    usage = {"iterations": [{"type": "message", "input_tokens": 100, "output_tokens": 10}, advice]}
    claude.answer(id=MESSAGE, usage=usage)
    claude.answer(id=MESSAGE, usage=usage)
    digest = cli.json("digest", logs)
    assert (*calls_and_output(digest), digest["cost"]["usd"]) == (2, 210, 0.01045)


def test_fast_mode_costs_more(logs, cli):
    for speed in ("standard", "fast"):
        Claude(logs / speed).answer(model="claude-opus-4-6", usage={"speed": speed})
    standard, fast = (cli.json("digest", logs / speed)["cost"] for speed in ("standard", "fast"))
    assert fast["usd"] > standard["usd"] or fast["estimated_usd"]


def test_a_live_session_is_running_and_a_quiet_one_is_never_done(logs, cli):
    for name, start in (("live", just_now()), ("quiet", just_now() - 3600)):
        (claude := Claude(logs / name, start)).ask()
        claude.call("Bash", command="sleep 900")
    live, quiet = (cli.json("digest", logs / name) for name in ("live", "quiet"))
    assert (live["stop_reason"], codes(live)) == ("running", [])
    assert (quiet["stop_reason"], codes(quiet)) == ("unknown", ["orphan_tool_call"])


def test_progress_lines_show_that_a_long_tool_is_alive(logs, cli):
    (claude := Claude(logs, just_now() - 3600)).ask()
    claude.call("Bash", command="make")
    claude.line("progress", after=3590)
    assert cli.json("digest", logs)["stop_reason"] == "running"


def test_text_without_a_stop_reason_does_not_end_a_session_of_a_version_that_writes_one(claude, logs, cli):
    claude.answer(stop=None)
    assert cli.json("digest", logs)["stop_reason"] == "unknown"


@pytest.mark.slow
def test_a_background_agent_keeps_its_session_going_and_is_timed_by_its_own_log(logs, cli):
    (claude := Claude(logs, just_now())).ask()
    claude.result(claude.call("Agent", prompt="Count"), toolUseResult={"agentId": "a1", "isAsync": True})
    agent = Claude(logs, claude.now, claude.session, "{session}/subagents/workflows/w1/agent-a1.jsonl")
    claude.answer()
    agent.ask("Count")
    call = agent.call("Bash", command="wc")
    cli("import", logs)
    assert (cli.json("digest")["stop_reason"], codes(cli.json("digest"))) == ("running", [])
    agent.result(call, after=20)
    agent.answer()
    claude.ask("<task-notification>done</task-notification>", after=25)
    claude.answer()
    digest, spans = cli.json("digest"), cli.json("show")["spans"]
    assert (digest["stop_reason"], digest["llm_calls"], digest["time"]["person_ms"]) == ("done", 5, 0)
    assert [span["duration_ms"] for span in spans if span["kind"] == "agent"] == [22000]


def test_sub_agents_inside_the_main_log_are_threads_of_their_own(claude, logs, cli):
    call = claude.call("Task", prompt="Count")
    claude.ask("Count", isSidechain=True, uuid="first", parentUuid=None)
    claude.answer(isSidechain=True, parentUuid="first")
    cli("import", logs)
    assert cli.json("digest")["stop_reason"] == "unknown"
    claude.result(call)
    claude.answer()
    assert [span["depth"] for span in cli.json("show")["spans"] if span["kind"] == "agent"] == [3]


def test_idle_time_and_questions_are_waiting_for_a_person(claude, logs, cli):
    claude.tool("AskUserQuestion", after=40, questions=[])
    claude.answer()
    claude.ask("<command-name>/cost</command-name>", after=100)
    claude.ask("Thanks, now the tests", after=500)
    claude.answer()
    digest = cli.json("digest", logs)
    assert (digest["time"]["person_ms"], digest["time"]["tools_ms"], codes(digest)) == (640_000, 0, [])
    assert [each["text"] for each in digest["coding"]["requests"]] == ["Fix the build", "Thanks, now the tests"]


def test_times_that_run_backwards_do_not_break_the_trace(claude, logs, cli):
    claude.now -= 30
    claude.tool("Bash", after=-5, command="ls")
    claude.answer()
    assert cli.json("check", logs)["ok"]


def test_a_command_is_the_same_under_another_label(claude, logs, cli):
    for label in ("Check", "Check again", "Once more"):
        claude.tool("Bash", command="make", description=label)
    assert "spinning" in codes(cli.json("digest", logs))


def test_the_figures_of_a_coding_session(claude, logs, cli):
    claude.tool("Read", file_path="/home/dev/shop/a.py")
    claude.tool("Bash", command="sed -n 1,50p b.py")
    claude.tool("Edit", failed=True, file_path="/home/dev/shop/a.py", old_string="x", new_string="y")
    claude.tool("Edit", file_path="/home/dev/shop/a.py", old_string="w", new_string="y")
    claude.tool("Edit", failed=True, file_path="/home/dev/shop/never.py", old_string="x", new_string="y")
    claude.tool("Write", file_path="/home/dev/shop/c.py", content="")
    claude.line("system", subtype="compact_boundary")
    claude.tool("Read", file_path="/home/dev/shop/b.py")
    claude.tool("Read", file_path="/home/dev/shop/new.py")
    coding = cli.json("digest", logs)["coding"]
    assert coding["files"] == {"edited": 3, "first_edits_ok": 1, "changed": 2, "compactions": 1, "read_again": 1}
    assert (coding["changed_files"], coding["files_read_again"]) == (["a.py", "c.py"], ["b.py"])
    assert "2 changed (a.py, c.py) · the first edit worked on 1 of 3 files" in cli("digest", logs).out


def test_a_damaged_line_is_reported_with_its_place_and_the_rest_is_kept(claude, logs, cli):
    with claude.path.open("a") as file:
        file.write('{"type":"assistant","message":{"id"\n')
    claude.answer()
    digest = cli.json("digest", logs)
    assert (digest["llm_calls"], digest["coding"]["evidence"]["unreadable_source"][0]["line"]) == (1, 2)


def test_broken_text_in_a_result_loses_nothing(claude, logs, cli):
    claude.tool("Bash", text="half \ud83d, \0 and BYTE", command="cat \ud83d")
    claude.answer()
    claude.path.write_bytes(claude.path.read_bytes().replace(b"BYTE", b"\xff"))
    digest = cli.json("digest", logs)
    assert (digest["stop_reason"], digest["tool_calls"], codes(digest)) == ("done", 1, [])


def test_an_old_codex_session_resumed_by_a_new_version_counts_each_turn_its_own_way(logs, cli):
    codex = Codex(logs)
    for output, record in ((10, False), (20, True), (40, False)):
        codex.ask()
        codex.answer(output, record)
    assert calls_and_output(cli.json("digest", logs)) == (3, 70)


def test_an_old_codex_fork_does_not_count_what_it_replays_and_a_lookalike_does(logs, cli):
    original, lookalike = Codex(logs), Codex(logs)
    for codex in (original, lookalike):
        codex.ask()
        codex.answer(10, record=False)
    fork = Codex(logs, original.now + 60, forked_from_id=original.session)
    for line in original.path.read_text().splitlines():
        fork.write(json.loads(line), after=0.001)
    fork.total = original.total
    fork.ask("Try another way")
    fork.answer(7, record=False)
    cli("import", logs)
    assert (*calls_and_output(cli.total()), cli.total()["runs"]) == (3, 27, 3)


@pytest.mark.parametrize(("copy_seconds", "own_seconds"), [(0.5, 1), (0.001, 0.01)], ids=["slow disk", "quick model"])
def test_the_ancestors_totals_say_what_an_old_codex_fork_replays(copy_seconds, own_seconds, logs, cli):
    original = Codex(logs, folder="archived_sessions")
    for _ in range(2):
        original.ask()
        original.item("function_call", call_id="c", name="shell", arguments="{}")
        original.item("function_call_output", call_id="c", output="ok")
        original.answer(10, record=False)
    fork = Codex(logs, original.now + 60, forked_from_id=original.session)
    for line in original.path.read_text().splitlines():
        fork.write(json.loads(line), after=copy_seconds)
    # The original goes on to the very totals that the fork reaches.
    fork.total, fork.pace, original.now = original.total, own_seconds, fork.now + 60
    for codex in (fork, original):
        codex.ask("Try another way")
        codex.answer(7, record=False)
    cli("import", logs)
    assert (*calls_and_output(cli.total()), cli.total()["tool_calls"]) == (4, 34, 2)
    assert calls_and_output(cli.json("digest", fork.path)) == (1, 7)


def test_an_old_codex_fork_whose_original_is_gone_is_told_by_the_burst_of_its_copy(logs, cli):
    (original := Codex(logs)).ask()
    original.answer(10, record=False)
    fork = Codex(logs, original.now + 60, forked_from_id=original.session)
    for line in original.path.read_text().splitlines():
        fork.write(json.loads(line), after=0.001)
    original.path.unlink()
    fork.total = original.total
    fork.ask()
    fork.answer(7, record=False)
    assert calls_and_output(cli.json("digest", logs)) == (1, 7)


def test_a_codex_log_that_is_archived_and_compressed_counts_once(logs, cli):
    (codex := Codex(logs)).ask()
    codex.answer(record=False)
    cli("import", logs)
    (logs / "archived_sessions").mkdir()
    (logs / "archived_sessions" / f"{codex.path.name}.zst").write_bytes(zstd.compress(codex.path.read_bytes()))
    assert cli.json("digest")["llm_calls"] == 1
    codex.path.unlink()
    digest = cli.json("digest")
    assert (digest["llm_calls"], digest["request"], codes(digest).count("broken_trace")) == (1, "Fix the build", 0)


def test_a_script_fails_if_any_of_its_commands_does_and_its_patches_count(logs, cli):
    (codex := Codex(logs)).ask()
    script = 'await tools.exec_command({cmd: "make"}); await tools.exec_command({cmd: "ls"});'
    patch = 'await tools.apply_patch("*** Begin Patch\\n*** Update File: a.py\\n*** End Patch");'
    for call, source in (("call_1", script), ("call_2", patch)):
        codex.item("custom_tool_call", call_id=call, name="exec", input=source)
    for command, code in (("make", 2), ("ls", 0)):
        codex.event("item_completed", item={"type": "CommandExecution", "command": ["sh", command], "exit_code": code})
    for call in ("call_1", "call_2"):
        codex.item("custom_tool_call_output", call_id=call, output="Script completed\n")
    codex.answer()
    digest = cli.json("digest", logs)
    assert (digest["tool_calls"], digest["tool_errors"], digest["coding"]["changed_files"]) == (2, 1, ["a.py"])
    assert digest["coding"]["evidence"]["tool_failure"][0]["text"] == "make; ls"


def test_edits_to_a_gemini_conversation_do_not_change_the_bill(logs, cli):
    chat = Transcript(logs / "tmp" / ("5" * 64) / "chats/session-1.jsonl", just_now())
    chat.write({"sessionId": "s-1", "projectHash": "5" * 64, "kind": "main"})
    chat.write({"id": "q", "type": "user", "content": "Hello"})
    answers = [{"id": name, "type": "gemini", "tokens": {"input": 9, "output": 5, "thoughts": 2}} for name in "abc"]
    for answer in answers:
        chat.write(answer)
    for edit in ({"$patch": {"removeIds": ["a"]}}, {"$rewindTo": "b"}, {"$set": {"messages": []}}):
        chat.write(edit)
    chat.write({"id": "i", "type": "info", "content": "Request cancelled."})
    digest = cli.json("digest", logs)
    assert (*calls_and_output(digest), digest["stop_reason"]) == (3, 21, "interrupted")


def test_a_sub_agent_that_was_killed_does_not_work_on_until_the_session_is_resumed(claude, logs, cli):
    claude.call("Task", prompt="Count")
    agent = Claude(logs, claude.now, claude.session, "{session}/subagents/agent-a1.jsonl")
    agent.ask("Count")
    agent.call("Bash", command="wc")
    claude.ask("Go on", after=900)
    claude.answer()
    digest = cli.json("digest", logs)
    assert (digest["stop_reason"], codes(digest)) == ("done", ["orphan_tool_call"])
    assert digest["time"]["tools_ms"] < 5000
