"""Waste in sessions whose every token is known."""

import random
import re

import pytest
from support.agent_logs import LONG_AGO, Claude, Transcript

import spanbook
from spanbook.features.waste.wording import advice
from spanbook.ingest.coding_agents import AGENTS

# Sonnet 4.5, in dollars for a token.
READ, WRITE, OUTPUT = 0.30e-6, 3.75e-6, 15e-6
SAID = 50


class Billed:
    """A session of Claude Code that is billed as Anthropic's cache would bill it."""

    def __init__(self, root, preamble=15_000, **fields):
        self.log, self.prompt, self.cached, self.costs = Claude(root, **fields), preamble, 0, []
        self.log.ask()

    def _answer(self, block, stop):
        written = self.prompt - self.cached
        usage = {"input_tokens": 0, "cache_read_input_tokens": self.cached, "cache_creation_input_tokens": written}
        self.log.answer(block, output=SAID, stop=stop, usage=usage)
        self.costs.append(self.cached * READ + written * WRITE + SAID * OUTPUT)
        self.cached, self.prompt = self.prompt, self.prompt + SAID

    def tool(self, name="Bash", tokens=100, failed=False, **arguments):
        call = f"toolu_01{self.log.session}{len(self.costs)}"
        self._answer({"type": "tool_use", "id": call, "name": name, "input": arguments}, "tool_use")
        self.log.result(call, "word" * tokens, failed)
        self.prompt += tokens

    def work(self, calls):
        for _ in range(calls):
            self.tool(command=f"step {len(self.costs)}")

    def end(self):
        self._answer(None, "end_turn")

    def compact(self):
        self.log.line("system", subtype="compact_boundary")
        self.prompt, self.cached = 17_000, 0


def large_output(session):
    session.tool(tokens=40_000, command="pytest -vv")
    session.work(30)
    return 40_000 * (WRITE + 30 * READ)


def repeated_read(session):
    for _ in range(4):
        session.tool("Read", 3000, file_path="/home/dev/shop/cart.py")
        session.work(2)
    return sum(3000 * (WRITE + later * READ) for later in (8, 5, 2))


def failing_command(session):
    for _ in range(5):
        session.tool(tokens=10, failed=True, command="npm test")
        session.work(1)
    return sum(session.costs[-8::2])


def loop(session):
    for _ in range(4):
        session.tool(tokens=5, command="git status")
        session.tool(tokens=5, command="sleep 1")
    return sum(session.costs[-6:])


def cache_break(session):
    lost, session.cached = session.cached, 0
    session.work(3)
    return lost * (WRITE - READ)


def cache_expired(session):
    session.end()
    session.log.ask("Go on", after=900)
    return cache_break(session)


@pytest.fixture
def waste(cli, tmp_path):
    def measure(*flags):
        cli("import", tmp_path / "logs")
        return cli.json("waste", "--limit=1000", *flags)

    return measure


@pytest.mark.parametrize("habit", [large_output, repeated_read, failing_command, loop, cache_break, cache_expired])
def test_each_kind_is_named_alone_and_priced(habit, waste, tmp_path):
    session = Billed(tmp_path / "logs")
    session.work(3)
    usd = habit(session)
    session.end()
    [item] = waste()["items"]
    assert (item["kind"], item["runs"]) == (habit.__name__, [session.log.session])
    assert item["usd"] == pytest.approx(usd, rel=0.02)


def test_a_frugal_session_has_none_though_a_test_fails_and_a_request_is_long(waste, tmp_path):
    session = Billed(tmp_path / "logs")
    for failed in (True, True, False):
        session.tool("Edit", 20, file_path="cart.py", new_string=str(len(session.costs)))
        session.tool(failed=failed, command="pytest -q")
    session.log.ask("word" * 30_000)
    session.prompt += 30_000
    session.work(10)
    session.end()
    report = waste()
    assert (report["items"], report["usd"]) == ([], 0)


def test_unused_servers_and_a_large_preamble_do_not_overlap(waste, tmp_path):
    session = Billed(tmp_path / "logs", preamble=45_000)
    tools = [{"name": f"mcp__{server}__find", "description": "word" * 12_000} for server in ("jira", "docs")]
    session.log.line("api-request-shape", shape={"tools": tools})
    session.tool("mcp__docs__find", query="carts")
    session.work(9)
    session.end()
    rate = WRITE + 10 * READ
    assert waste()["kinds"] == pytest.approx({"unused_tools": 12_000 * rate, "large_preamble": 8000 * rate}, rel=0.02)


@pytest.mark.slow
def test_the_runs_whose_digest_has_the_finding_are_found_by_it(waste, cli, tmp_path):
    for tokens, calls in ((40_000, 30), (6000, 3), (100, 3)):
        session = Billed(tmp_path / "logs", preamble=150_000)
        session.tool(tokens=tokens, command="pytest")
        session.work(calls)
        session.end()
    assert waste()["items"][0]["kind"] == "large_preamble"
    runs = [run["run"] for run in cli.json("runs")["runs"]]
    [wasteful] = [run for run in runs if "waste" in [each["code"] for each in cli.json("digest", run)["findings"]]]
    assert [run["run"] for run in cli.json("runs", "--finding", "waste")["runs"]] == [wasteful]


@pytest.mark.parametrize(
    ("tools", "parts"),
    [
        ([{"name": "Read", "description": "word" * 4000}], ["instructions 10,989", "tool definitions 4,008"]),
        ([], ["instructions and tools 14,997"]),
    ],
)
def test_the_chart_shows_tool_definitions_apart_where_they_are_logged(tools, parts, waste, cli, tmp_path):
    session = Billed(tmp_path / "logs")
    session.log.line("api-request-shape", shape={"tools": tools})
    session.work(1)
    session.end()
    waste()
    cli("export", session.log.session, "--format=html", "-o", tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert re.findall(r"(?:instructions(?: and tools)?|tool definitions) [\d,]*\d", page)[: len(parts)] == parts


def test_a_compaction_ends_the_carrying_and_is_no_cache_break(waste, tmp_path):
    session = Billed(tmp_path / "logs")
    session.tool("Read", 3000, file_path="cart.py")
    usd = large_output(session) - 40_000 * READ
    session.compact()
    session.tool("Read", 3000, file_path="cart.py")
    session.work(10)
    session.end()
    assert waste()["kinds"] == pytest.approx({"large_output": usd}, rel=0.01)


def test_a_result_is_still_carried_after_old_reasoning_is_left_out(waste, tmp_path):
    session = Billed(tmp_path / "logs")
    usd = large_output(session) + 10 * 40_000 * READ
    session.prompt -= 1000
    session.cached = session.prompt
    session.work(10)
    session.end()
    assert waste()["kinds"] == pytest.approx({"large_output": usd}, rel=0.01)


def test_a_fork_pays_only_for_its_own_calls(waste, tmp_path):
    session = Billed(tmp_path / "logs")
    usd = large_output(session)
    session.end()
    original, session.log = session.log, Claude(tmp_path / "logs", start=session.log.now + 10)
    session.log.path.write_text(original.path.read_text().replace(original.session, session.log.session))
    session.log.ask("Try another way")
    session.work(9)
    session.end()
    [item] = waste()["items"]
    assert item["usd"] == pytest.approx(usd + 10 * 40_000 * READ, rel=0.01)


def test_a_command_is_one_item_across_sessions_and_is_named_only_from_the_log(waste, cli, tmp_path):
    sessions = [Billed(tmp_path / "logs") for _ in range(2)]
    for session in sessions:
        large_output(session)
        session.end()
    [item] = waste()["items"]
    assert (item["subject"], item["run_count"]) == ("Bash pytest -vv", 2) and "CLAUDE.md" in item["advice"]
    [finding] = cli.json("digest")["findings"]
    assert finding["code"] == "waste" and "$0.510" in finding["fact"]
    for session in sessions:
        session.log.path.unlink()
    assert [each.subject for each in spanbook.open().waste().items] == ["Bash"]


def test_lists_give_a_sessions_title_project_and_branch(cli, tmp_path):
    session = Billed(tmp_path / "logs", gitBranch="fix-cart")
    session.end()
    session.log.line("custom-title", customTitle="Cart totals")
    cli("import", tmp_path / "logs")
    for command in ("runs", "sessions"):
        [entry] = cli.json(command)[command]
        assert (entry["title"], entry["project"], entry["branch"]) == ("Cart totals", "/home/dev/shop", "fix-cart")


@pytest.mark.slow
def test_no_mixture_of_habits_wastes_more_than_its_bill(cli, tmp_path):
    for seed in range(25):
        chance = random.Random(seed)
        session = Billed(tmp_path / "logs", preamble=chance.choice((10, 15_000, 90_000)))
        for _ in range(chance.randrange(3, 40)):
            if chance.random() < 0.2:
                session.cached = chance.randrange(session.cached + 1)
            if chance.random() < 0.05:
                session.compact()
            tool, tokens = chance.choice((("Bash", 5), ("Read", 7000), ("Bash", 9000)))
            session.tool(tool, tokens, chance.random() < 0.3, command=chance.choice("aab"))
        session.end()
    cli("import", tmp_path / "logs")
    book = spanbook.open()
    reports = [book.waste(session=run.run) for run in book.runs(limit=25).runs]
    assert len(reports) == 25 and all(0 <= report.usd <= report.bill_usd for report in reports)
    assert max(report.usd / report.bill_usd for report in reports) > 0.8


def test_a_command_that_fails_with_other_arguments_is_one_item_and_is_not_stored(waste, cli, tmp_path):
    attempts = ["npm test", "npm test -- --runInBand", "cd web && npm test", "CI=1 npm test 2>&1 | tail -20"]
    sessions = [Billed(tmp_path / "logs") for _ in range(2)]
    for session, commands in zip(sessions, (attempts, attempts[::-1]), strict=True):
        for command in commands:
            session.tool(tokens=len(command), failed=True, command=command)
        session.end()
    [item] = waste()["items"]
    assert (item["kind"], item["run_count"], item["times"]) == ("failing_command", 2, 6)
    assert item["usd"] == pytest.approx(sum(sum(session.costs[1:4]) for session in sessions), rel=0.02)
    # As a whole word, since a keyed hash can hold those letters by chance.
    assert not re.search(r"\bnpm\b", str(cli.json("sql", "SELECT attributes FROM spans")))


@pytest.mark.parametrize(
    "commands",
    [
        ["rg cart", "rg basket", "rg trolley"],
        ["git grep cart", "git grep basket", "git grep trolley"],
        ["git -C web pull", "git -C web stash pop", "git -C web push"],
        ["curl -f localhost:3000/a", "curl -f localhost:3000/b", "curl -f localhost:3000/c"],
        ["gh pr view 1", "gh pr view 2", "gh pr view 3"],
        ["pip install a", "pip install b", "pip install c"],
        ["npm run build", "npm run lint", "npm run test:unit"],
        ["python a.py", "python b.py", "python c.py"],
        ["uv run python -c 'import a'", "uv run python -c 'import b'", "uv run python -c 'import c'"],
    ],
)
def test_failures_of_different_things_are_no_waste(commands, waste, tmp_path):
    session = Billed(tmp_path / "logs")
    for command in commands:
        session.tool(failed=True, command=command)
    session.end()
    assert waste()["items"] == []


@pytest.mark.parametrize(("lengths", "kinds"), [((90, 70, 40, 20), []), ((90, 90, 90, 90), ["failing_command"])])
def test_a_test_that_fails_in_a_new_way_after_each_edit_is_progress(lengths, kinds, waste, tmp_path):
    session = Billed(tmp_path / "logs")
    for tokens in lengths:
        session.tool("Edit", 20, file_path="cart.py", new_string=str(len(session.costs)))
        session.tool(tokens=tokens, failed=True, command="pytest -q")
    session.end()
    assert list(waste()["kinds"]) == kinds


def test_an_empty_store_says_how_to_fill_it(cli):
    assert "spanbook import" in " ".join(cli.json("waste")["notes"])


def test_a_damaged_log_is_noted(waste, tmp_path):
    session = Billed(tmp_path / "logs")
    session.work(2)
    with session.log.path.open("a") as file:
        file.write('{"type":"assistant","mess\n')
    session.end()
    assert "Part of 1 run could not be read" in " ".join(waste()["notes"])


def test_copilots_averaged_prompts_show_no_cache_break_or_preamble(waste, tmp_path):
    log = Transcript(tmp_path / "logs/session-state/one/events.jsonl", LONG_AGO)
    model = "claude-sonnet-4.5"
    usage = {"inputTokens": 240_000, "outputTokens": 200, "cacheReadTokens": 150_000, "cacheWriteTokens": 90_000}
    events = [
        ("session.start", {"sessionId": "one", "version": 1, "producer": "copilot-agent", "selectedModel": model}),
        ("user.message", {"content": "Fix the build"}),
        *(("assistant.message", {"messageId": str(n), "content": "Done.", "outputTokens": 50}) for n in range(4)),
        ("session.shutdown", {"modelMetrics": {model: {"requests": {"count": 4}, "usage": usage}}}),
    ]
    for number, (kind, data) in enumerate(events):
        log.write({"type": kind, "data": data, "id": str(number)})
    report = waste()
    assert report["bill_usd"] > 0 and report["items"] == []
    assert "Copilot CLI" in " ".join(report["notes"])


def test_each_coding_agent_is_advised_in_its_own_terms():
    assert all(".md" in advice("large_output", agent) and "`/comp" in advice("large_output", agent) for agent in AGENTS)


def test_commands_that_the_user_turned_down_are_no_failing_command(waste, tmp_path):
    log = Claude(tmp_path / "logs", version="2.0.55")
    for branch in "abc":
        log.tool("Bash", "The user doesn't want to proceed with this tool use.", True, command=f"git push -u {branch}")
    log.answer()
    assert waste()["items"] == []
