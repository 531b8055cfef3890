"""No spend goes missing through a reused id or a linked folder."""

import json

import pytest
from support.agent_logs import LONG_AGO, Claude, Codex
from support.cli import codes

REUSED_IDS = ["relay", "msg_01Gh1K3VvEL4VYfME3vMebbR"]


def bill(cli):
    total = cli.total()
    return total["llm_calls"], total["tokens"]["uncached_input"], total["tokens"]["output"]


def through_relay(claude, message_id, prompts, stop="tool_use"):
    claude.ask()
    for prompt in prompts[:-1]:
        about = {"id": message_id, "usage": {"input_tokens": prompt}, "stop": stop}
        claude.answer({"type": "thinking"}, **about)
        claude.answer({"type": "tool_use", "id": "call_0", "name": "Bash", "input": {"command": prompt}}, **about)
        claude.result("call_0")
    claude.answer(id=message_id, usage={"input_tokens": prompts[-1]})


@pytest.mark.parametrize("stop", ["tool_use", None])
@pytest.mark.parametrize("message_id", REUSED_IDS)
def test_responses_under_one_message_id_each_count(tmp_path, cli, message_id, stop):
    through_relay(main := Claude(tmp_path / "logs"), message_id, [100, 200, 300], stop)
    agent = Claude(tmp_path / "logs", LONG_AGO, main.session, "{session}/subagents/agent-a.jsonl", isSidechain=True)
    through_relay(agent, message_id, [1000, 2000], stop)
    digest = cli.json("digest", "logs")
    assert (digest["llm_calls"], digest["tokens"]["uncached_input"], digest["tool_calls"]) == (5, 3600, 3)
    assert codes(digest) == []


@pytest.mark.parametrize("message_id", REUSED_IDS)
def test_sessions_at_the_same_time_under_one_message_id_each_count(tmp_path, cli, message_id):
    for prompts in ([100, 200], [150, 200]):
        through_relay(Claude(tmp_path / "logs"), message_id, prompts)
    cli("import", "logs")
    assert bill(cli) == (4, 650, 40)


@pytest.mark.parametrize("message_id", REUSED_IDS)
def test_a_fork_of_such_a_session_still_counts_once(tmp_path, cli, message_id):
    through_relay(original := Claude(tmp_path / "logs"), message_id, [100, 200, 300])
    fork = Claude(tmp_path / "logs", original.now)
    fork.path.write_text(original.path.read_text().replace(original.session, fork.session))
    through_relay(fork, message_id, [400])
    cli("import", "logs")
    assert bill(cli) == (4, 1000, 40)


@pytest.mark.parametrize("message_id", REUSED_IDS)
def test_a_result_between_two_lines_of_a_response_does_not_split_it(tmp_path, cli, message_id):
    (claude := Claude(tmp_path / "logs")).ask()
    for call in "ab":
        claude.answer({"type": "tool_use", "id": call, "name": "Read", "input": {}}, id=message_id, stop="tool_use")
        claude.result(call)
    cli("import", "logs")
    assert bill(cli) == (1, 100, 10)


@pytest.mark.parametrize("response_id", REUSED_IDS)
def test_codex_responses_under_one_id_each_count_and_a_repeated_record_does_not(tmp_path, cli, response_id):
    main = Codex(tmp_path / "logs")
    agent = Codex(tmp_path / "logs", source={"subagent": {}}, parent_thread_id=main.session)
    for codex, prompt in ((main, 100), (main, 200), (agent, 400)):
        codex.ask()
        codex.item("message", role="assistant", content=[])
        for _ in range(2):
            usage = {"input_tokens": prompt, "output_tokens": 10}
            codex.line("token_usage_record", {"response_id": response_id, "usage": usage})
        codex.event("task_complete")
    cli("import", "logs")
    assert bill(cli) == (3, 700, 30)


def session(root):
    (claude := Claude(root)).ask()
    claude.answer()
    agent = Claude(root, claude.now, claude.session, "{session}/subagents/agent-a.jsonl", isSidechain=True)
    agent.ask()
    agent.answer()
    return claude


def test_a_linked_project_is_read_once_and_followed(tmp_path, cli):
    claude = session(tmp_path / "disk")
    projects = tmp_path / "home/.claude/projects"
    projects.mkdir(parents=True)
    for name in ("-home-dev-shop", "-mnt-shop"):
        (projects / name).symlink_to(claude.path.parent)
    (claude.path.parent / "loop").symlink_to(projects)
    (projects / "gone").symlink_to(tmp_path / "absent")
    assert cli.json("import")["files"] == 2
    session(tmp_path / "disk")
    assert bill(cli) == (4, 400, 40)


def test_a_link_to_a_log_brings_its_whole_session(tmp_path, cli):
    (tmp_path / "latest").symlink_to(session(tmp_path / "disk").path)
    assert cli.json("digest", "latest")["llm_calls"] == 2


@pytest.mark.parametrize("path", ["all", "all/claude"])
def test_of_a_link_to_an_agents_own_folder_only_the_logs_are_read(tmp_path, cli, path):
    session(tmp_path / "disk/.claude")
    (tmp_path / "disk/.claude/history.jsonl").write_text("{}")
    (tmp_path / "all").mkdir()
    (tmp_path / "all/claude").symlink_to(tmp_path / "disk/.claude")
    result = cli.json("import", path)
    assert (result["files"], result["skipped"], bill(cli)) == (2, 0, (2, 200, 20))


def opencode_digest(tmp_path, cli, version, provider="anthropic", cost=0, reasoning=30):
    tokens = {"input": 1000, "output": 100, "reasoning": reasoning, "cache": {"read": 0, "write": 0}}
    times = {"created": LONG_AGO * 1000, "updated": LONG_AGO * 1000}
    message = {"role": "assistant", "modelID": "claude-sonnet-4-5", "providerID": provider, "cost": cost}
    for name, value in {
        "session/global/ses_1": {"version": version, "time": times},
        "message/ses_1/msg_1": message | {"time": times, "tokens": tokens},
        "part/msg_1/prt_1": {"type": "text"},
    }.items():
        (path := tmp_path / f"storage/{name}.json").parent.mkdir(parents=True)
        path.write_text(json.dumps(value))
    return cli.json("digest", "storage")


@pytest.mark.parametrize(("version", "output"), [("1.3.15", 100), ("1.3.16", 130), ("1.14.2", 130)])
def test_opencode_has_counted_reasoning_apart_since_1_3_16(tmp_path, cli, version, output):
    assert opencode_digest(tmp_path, cli, version)["tokens"]["output"] == output


@pytest.mark.parametrize(
    ("version", "provider", "cost", "usd"),
    [
        ("1.4.0", "some-gateway", 0.5, 0.5),
        ("1.4.0", "opencode", 0, 0),
        ("1.4.0", "some-gateway", 0, 0.00495),
        ("1.4.0", "anthropic", 0.5, 0.00495),
        ("1.1.0", "some-gateway", 0.5, 0.0045),
    ],
)
def test_opencodes_own_cost_is_used_where_it_is_a_real_one(tmp_path, cli, version, provider, cost, usd):
    assert opencode_digest(tmp_path, cli, version, provider, cost)["cost"]["usd"] == usd
