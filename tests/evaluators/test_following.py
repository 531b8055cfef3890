"""Evaluators as a job of the server."""

import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.evaluating import evaluator_file, judge, outcomes, says, store_talks, talk
from support.model_server import Turn
from support.server import Server, eventually
from support.spans import hex_id, root, tool

from spanbook.features.evaluators import server_job
from spanbook.features.evaluators.loading import load_evaluators
from spanbook.interfaces.cli.main import main
from spanbook.settings import load_settings
from spanbook.storage.control import jobs
from spanbook.storage.store import Store

DAY_MS = 86_400_000


@pytest.fixture
def store():
    return Store(load_settings())


@pytest.fixture
def follow(store, monkeypatch):
    """Start a follower, as a server would."""
    monkeypatch.setattr(server_job, "_SETTLE_SECONDS", 0)

    def start(**keys):
        [evaluator] = load_evaluators(evaluator_file({"name": "finds", "must_call": "find"} | keys))
        follower = server_job.Follower(store, evaluator, threading.Event())
        follower.start_cursor()
        return follower

    return start


def run(name, start=0):
    return root(start, start + 10, trace=hex_id(name, 16))


def test_a_late_run_is_evaluated_and_an_older_one_is_left_alone(cli, store, follow, each_control):
    store.add([run("older")])
    follower = follow()
    store.add([run("new", DAY_MS)])
    follower.catch_up()
    store.add([run("late, beside the older"), run("very late", -90 * DAY_MS)])
    # After a restart, with a changed rule.
    follow(must_call="search").catch_up()
    expected = {hex_id(name, 16) for name in ("new", "late, beside the older", "very late")}
    assert sorted(run for [run] in cli.rows("SELECT run FROM annotations WHERE name = 'finds'")) == sorted(expected)


@pytest.mark.slow
def test_a_run_that_grows_is_evaluated_again(cli, store, follow):
    follower, trace = follow(), hex_id("grows", 16)
    for span, outcome in ((run("grows"), "fail"), (tool("find", 1, 2, trace=trace), "pass")):
        store.add([span])
        follower.catch_up()
        assert outcomes(cli, "finds") == {trace: outcome}
    assert cli.json("digest")["verdict"] is None


def test_a_share_of_the_new_runs_is_sampled(cli, store, follow):
    follower = follow(sample=0.25)
    store.add([run(f"run {number}") for number in range(400)])
    follower.catch_up()
    assert 75 < len(outcomes(cli, "finds")) < 125


def test_one_process_runs_an_evaluator_until_its_lease_ends(cli, store, follow, each_control, monkeypatch):
    follower, other = follow(), jobs.Lease(store.settings, "evaluator finds")
    store.add([run("new")])
    assert other.hold()
    follower.catch_up()
    assert outcomes(cli, "finds") == {}
    now_ns = jobs.time.time_ns()
    monkeypatch.setattr(jobs.time, "time_ns", lambda: now_ns + (jobs.LEASE_SECONDS + 1) * 10**9)
    follower.catch_up()
    assert len(outcomes(cli, "finds")) == 1


@pytest.mark.slow
def test_serve_refuses_a_wrong_file(cli):
    assert "unknown key `sampel`" in cli.error("serve", "--port=0", "--evaluators", evaluator_file({"sampel": 1}))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["embedded", "clickhouse", "clickhouse and postgres"])
def test_two_servers_judge_each_run_once_while_a_function_hangs(cli, model, home, request, monkeypatch, engine):
    settings, homes = {}, [home, home]
    if engine != "embedded":
        settings = {"SPANBOOK_STORE": request.getfixturevalue("clickhouse").url, "SPANBOOK_KEY": "k" * 32}
        homes = [home, home.with_name("second")]
    if "postgres" in engine:
        settings["SPANBOOK_CONTROL"] = request.getfixturevalue("postgres")
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    store_talks(cli, talk("older"))
    Path("checks.py").write_text("import time\ndef hangs(run): time.sleep(600)")
    path = evaluator_file(judge(model), {"name": "hangs", "function": "checks:hangs", "timeout_seconds": 600})
    model.script(*[says("pass")] * 6)
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(each, "--evaluators", path, "--record", **settings)) for each in homes]
        for number in range(6):
            servers[number % 2].send([root(trace=hex_id(f"new {number}", 16), request="Help")])
        eventually(lambda: [each["passed"] for each in servers[0].api("evaluators")["evaluators"]] == [6])
        assert [server.stop() for server in servers] == [0, 0]
        assert [server.errors() for server in servers] == ["", ""]
    assert len(model.received) == 6


def test_homes_on_one_clickhouse_store_share_a_lease_and_a_budget(cli, model, home, clickhouse, monkeypatch):
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url)
    monkeypatch.setenv("SPANBOOK_KEY", "k" * 32)
    store_talks(cli, *(talk(f"run {number}") for number in range(20)))
    homes = [str(home), str(home.with_name("second"))]
    first, second = (Store(load_settings(home=each)).lease("job") for each in homes)
    assert (first.hold(), second.hold()) == (True, False)
    first.release()
    assert (second.hold(), first.hold()) == (True, False)

    model.script(*[says("pass")] * 20)
    path = evaluator_file(judge(model, usd_per_day=0.004, concurrency=1))
    paid = []
    for each in homes:
        main(["evaluate", path, "--home", each])
        paid.append(len(model.received))
    assert 0 < paid[0] == paid[1] < 20


@pytest.mark.slow
def test_an_interrupted_command_keeps_what_it_paid_for(cli, model):
    store_talks(cli, talk("a"), talk("b"))
    model.script(says("pass"), Turn(hold_after=0), says("fail"))
    path = evaluator_file(judge(model, concurrency=1))
    with subprocess.Popen([sys.executable, "-m", "spanbook", "evaluate", path]) as process:
        assert model.holding.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert cli.json("evaluate", path)["evaluators"][0]["evaluated"] == 1
    assert outcomes(cli, "helpful") == {"a": "pass", "b": "fail"}
