"""`spanbook experiment` and `book.experiment`, on tasks that answer, raise, hang and spend."""

import asyncio
import itertools
import json
import signal
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.evaluating import evaluator_file
from support.leaks import API_KEY, EMAIL, leaks
from support.model_server import Turn

import spanbook
from spanbook.errors import SpanbookError
from spanbook.sdk import process
from spanbook.settings import load_settings
from spanbook.storage.control.database import change_control

SUMS = [{"id": f"c{number}", "input": number, "expected": 2 * number} for number in range(6)]
_MODULES = itertools.count()


@pytest.fixture
def book():
    opened = spanbook.open()
    opened.dataset_import("sums", SUMS)
    return opened


def module(source):
    """Write a module under a name that this process has not imported."""
    name = f"task_{next(_MODULES)}"
    Path(f"{name}.py").write_text(textwrap.dedent(source))
    return name


def double(number):
    return 2 * number


def right(output, expected):
    return output == expected


def spend(number):
    with spanbook.llm("gpt-4o", provider="openai") as call:
        call.usage(input=400_000, output=0)
    return 2 * number


def verdicts(book, release):
    return dict(book.sql(f"SELECT scenario, verdict FROM runs WHERE release = '{release}'").rows)


@pytest.mark.slow
def test_two_experiments_are_compared_by_case_with_both_answers(cli, book):
    name = module("""
        def before(number):
            print("thinking")
            return number + 2
        async def after(number):
            return 2 * number if number != 2 else "four"
        def right(output, expected):
            return output == expected
        def size(input):
            return input
    """)
    checks = ["--evaluator", f"{name}:right", "--evaluator", f"{name}:size"]
    first = cli.json("experiment", "sums", "--task", f"{name}:before", *checks, "--release", "v1")
    assert (first["success"]["passed"], first["attempts"], first["scores"]["size"]["mean"]) == (1, 6, 2.5)
    printed = cli("experiment", "sums", "--task", f"{name}:after", *checks, "--release", "v2", "--repeats", "2").out
    assert "12 attempts at 6 cases" in printed
    assert "failed right" in printed
    assert "spanbook compare v1 v2" in printed
    flipped = cli.json("compare", "v1", "v2")["flipped"]
    [broken] = flipped["broken"]
    assert (broken["scenario"], broken["request"]) == ("c2", "2")
    assert (broken["base"]["answer"], broken["new"]["answer"], len(flipped["fixed"])) == ("4", "four", 5)
    assert [each["release"] for each in cli.json("experiments")["experiments"]] == ["v2", "v1"]
    assert cli.total()["runs"] == 0
    assert len(cli.json("triage", "--release", "v2")["runs"]) == 12


@pytest.mark.slow
def test_a_case_that_raises_exits_sleeps_or_spins_fails_alone(book):
    def task(number):
        threads[number] = threading.current_thread()
        if number == 1:
            raise ValueError(f"no such user {EMAIL}")
        if number == 2:
            sys.exit(3)
        if number == 3:
            released.wait()
        while number == 4:
            pass
        return 2 * number

    released, threads = threading.Event(), {}
    result = book.experiment("sums", task, right, release="v1", timeout=1, concurrency=3)
    released.set()
    assert (result.raised, result.timed_out, result.success.passed, result.success.judged) == (2, 2, 2, 6)
    assert {each.case: each.why[:22] for each in result.failures} == {
        "c1": "ValueError: no such us",
        "c2": "SystemExit: 3",
        "c3": "no answer in 1 s",
        "c4": "no answer in 1 s",
    }
    assert EMAIL not in repr(result)
    for thread in (threads[3], threads[4]):
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.slow
def test_async_attempts_share_a_loop_and_one_that_blocks_it_fails_alone(book):
    loops, released = {}, threading.Event()

    async def task(number):
        loops[number] = asyncio.get_running_loop()
        await asyncio.sleep(3600 if number == 0 else 0.2 if number == 1 else 0.4)
        if number == 1:
            released.wait()
        return 2 * number

    book.experiment("sums", task, right, release="v1", timeout=2, concurrency=3)
    released.set()
    assert verdicts(book, "v1") == {"c0": "fail", "c1": "fail"} | {f"c{number}": "pass" for number in range(2, 6)}
    assert len({loops[number] for number in range(2, 6)}) == 1


@pytest.mark.slow
def test_without_concurrency_every_attempt_has_the_same_thread(book):
    """`run_sync` in several frameworks keeps a loop for each thread, and ties a shared client to the first."""
    threads = set()
    for _ in range(2):
        book.experiment("sums", lambda number: threads.add(threading.current_thread()))
    assert len(threads) == 1


@pytest.mark.slow
def test_a_rule_reads_an_object_as_json_and_a_judge_is_paid_from_the_budget(book, model):
    @dataclass
    class Reply:
        total: int

    judge = {"name": "kind", "rubric": "It is kind.", "endpoint": f"{model.url}/v1", "model": "gpt-4.1"}
    file = evaluator_file({"name": "even", "pattern": '"total":[024]'}, judge)
    model.script(*[Turn(text='{"reason": "It is.", "result": "pass"}', cache_read=0, output=0)] * 6)
    result = book.experiment("sums", Reply, file, budget=0.007)
    assert (result.success.passed, result.success.judged, result.judges_usd, result.left) == (2, 3, 0.006, 3)


def test_concurrency_is_kept_and_reached(book):
    together, running = threading.Barrier(3, timeout=30), []

    def task(number):
        running.append(number)
        together.wait()
        count = len(running)
        together.wait()
        running.remove(number)
        return count

    def count(output):
        return output

    assert book.experiment("sums", task, count, concurrency=3).scores["count"].mean == 3


@pytest.mark.slow
def test_a_run_that_the_task_opens_is_part_of_the_attempt(book):
    def task(number):
        spanbook.init("shop", environment="production", release="9")
        with spanbook.run("shop") as run:
            spend(number)
            run.finish("max_steps" if number == 0 else "done", verdict=number != 1)
        return 2 * number if number != 2 else None

    result = book.experiment("sums", task, right, release="v1")
    assert (result.cost.usd, book.stats().groups[0].runs, book.runs().total) == (6, 0, 6)
    assert [case for case, verdict in sorted(verdicts(book, "v1").items()) if verdict == "fail"] == ["c1", "c2"]
    assert [run.scenario for run in book.runs(stop_reason="max_steps").runs] == ["c0"]


@pytest.mark.slow
def test_only_the_input_and_the_answer_are_kept_unless_an_evaluator_reads_messages(book, home):
    def task(number):
        with spanbook.llm("gpt-4o", messages=[{"role": "user", "content": "a private thought"}]):
            return f"the key is {API_KEY}"

    def turns(messages):
        return len(messages)

    spanbook.init(scrub={"word": "the key"})
    outer = process.active
    book.experiment("sums", task, release="v1")
    assert process.active is outer
    assert leaks(home, (API_KEY, "the key", "a private thought")) == []
    assert "[redacted:" in book.transcript("last").messages[-1].text
    assert book.experiment("sums", task, turns, release="v2").scores["turns"].mean == 2


def test_a_task_gets_a_copy_of_its_input_and_may_stream_its_answer(book):
    book.dataset_import("talks", [{"input": ["hello"], "expected": "hello again"}])

    async def task(said):
        said.append(" again")
        for piece in said:
            yield piece

    book.experiment("talks", task, right, repeats=2).assert_passed()


@pytest.mark.slow
def test_a_test_fails_with_the_cases_that_did(book):
    result = book.experiment("sums", lambda number: number * number, right)
    result.assert_passed(at_least=0.3)
    with pytest.raises(AssertionError, match=r"2 of 6 attempts passed, where 100% must\nc1: failed right \(run"):
        result.assert_passed()
    with pytest.raises(AssertionError, match="No evaluator was given"):
        book.experiment("sums", double).assert_passed()


@pytest.mark.slow
def test_an_evaluator_that_fails_or_lacks_an_expected_answer_gives_no_verdict(book):
    def broken(output):
        return 1 / output > 0

    book.dataset_import("sums", [{"id": "open", "input": 7}])
    result = book.experiment("sums", double, [right, broken], release="v1")
    assert [case for case, verdict in sorted(verdicts(book, "v1").items()) if verdict is None] == ["c0", "open"]
    assert ["no expected answer" in result.notes[0], "ZeroDivisionError" in result.notes[1]] == [True, True]


@pytest.mark.slow
@pytest.mark.usefixtures("each_control")
@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_budget_stops_it_and_a_larger_one_lets_it_go_on(book, concurrency):
    book = spanbook.open()
    book.dataset_import("sums", SUMS)
    options = {"release": "v1", "concurrency": concurrency, "resume": True}
    result = book.experiment("sums", spend, right, budget=2.5, **options)
    assert (result.cost.usd, result.left) == (2, 4)
    assert "budget of $2.50" in result.stopped
    assert book.experiment("sums", spend, right, budget=2.5, **options).ran == 0
    result = book.experiment("sums", spend, right, budget=6, **options)
    assert (result.ran, result.attempts, result.stopped, book.usage().total.cost.usd) == (4, 6, None, 6)


def test_a_budget_cannot_be_kept_where_the_cost_is_unknown(book):
    def task(number):
        with spanbook.llm("gpt-4o"):
            return number

    result = book.experiment("sums", task, budget=1)
    assert (result.ran, "unknown" in result.stopped) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_it_goes_on_after_a_signal_and_each_case_counts_once(cli, book, sent):
    name = module("""
        import os, time
        def task(number):
            with open("calls", "a") as calls:
                calls.write(f"{number}\\n")
            while number == 3 and not os.path.exists("go"):
                time.sleep(0.01)
            return number
    """)
    words = ["experiment", "sums", "--task", f"{name}:task", "--release", "v1", "--resume"]
    with subprocess.Popen([sys.executable, "-m", "spanbook", *words], stdout=subprocess.PIPE, text=True) as child:
        while not (Path("calls").exists() and "3" in Path("calls").read_text()):
            assert child.poll() is None
            time.sleep(0.01)
        child.send_signal(sent)
        printed = child.communicate(timeout=60)[0]
    Path("go").touch()
    if sent == signal.SIGKILL:
        with change_control(load_settings()) as control:
            control.execute("UPDATE leases SET expires_ns = 0")
    else:
        assert (child.returncode, "3 attempts left" in printed) == (130, True)
    result = cli.json(*words)
    assert (result["attempts"], result["cases"], result["left"]) == (6, 6, 0)
    assert cli.rows("SELECT DISTINCT stop_reason FROM runs WHERE release = 'v1'") == [["done"]]
    assert sent == signal.SIGKILL or Path("calls").read_text().split() == list("0123345")


@pytest.mark.slow
def test_an_interrupted_program_is_told_how_to_go_on(book):
    main_thread, interruptions = threading.get_ident(), [signal.SIGINT]

    def task(number):
        if number == 3 and interruptions:
            signal.pthread_kill(main_thread, interruptions.pop())
            time.sleep(5)
        return number

    with pytest.raises(KeyboardInterrupt, match="with release='v1', resume=True"):
        book.experiment("sums", task, release="v1")
    assert book.experiment("sums", task, release="v1", resume=True).attempts == 6


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_what_an_attempt_spent_before_a_signal_is_in_the_budget(cli, book, sent):
    name = module("""
        import os, time, spanbook
        def task(number):
            with spanbook.llm("gpt-4o", provider="openai") as call:
                call.usage(input=400_000, output=0)
            while number == 1 and not os.path.exists("go"):
                open("spent", "w").close()
                time.sleep(0.01)
    """)
    words = ["experiment", "sums", "--task", f"{name}:task", "--release", "v1", "--resume", "--budget", "3.5"]
    with subprocess.Popen([sys.executable, "-m", "spanbook", *words, "--concurrency", "1"]) as child:
        while not Path("spent").exists():
            assert child.poll() is None
            time.sleep(0.01)
        child.send_signal(sent)
    Path("go").touch()
    with change_control(load_settings()) as control:
        control.execute("UPDATE leases SET expires_ns = 0")
    result = book.experiment("sums", f"{name}:task", release="v1", resume=True, budget=3.5)
    assert (result.attempts, result.left, book.usage().total.cost.usd) == (2, 4, 3)


@pytest.mark.slow
def test_a_case_that_always_passed_and_now_always_fails_leads_the_comparison(cli, book):
    book.dataset_import("four", [{"id": f"c{number}", "input": number, "expected": True} for number in range(4)])
    book.experiment("four", lambda number: number < 2, right, release="before", repeats=5)
    book.experiment("four", lambda number: number != 1, right, release="after", repeats=5)
    summary = cli.json("compare", "before", "after")["summary"]
    assert summary.startswith("after may be worse than before") and "1.2%" in summary and "1 broke (c1)" in summary


def test_it_runs_and_restarts_on_clickhouse(clickhouse, monkeypatch):
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url)
    monkeypatch.setenv("SPANBOOK_KEY", "k" * 32)
    book = spanbook.open()
    book.dataset_import("sums", SUMS)
    assert book.experiment("sums", spend, right, release="v1", budget=2).success.passed == 2
    result = book.experiment("sums", abs, right, release="v1", restart=True)
    assert (result.attempts, result.success.passed, result.failures[0].why) == (6, 1, "failed right")


@pytest.mark.slow
def test_a_release_is_not_mixed_from_two_tasks_or_versions(book):
    book.experiment("sums", double, right, release="v1")
    with pytest.raises(SpanbookError, match="no attempt is left to make"):
        book.experiment("sums", double, right, release="v1")
    assert book.experiment("sums", double, right, release="v1", repeats=2, resume=True).ran == 6
    with pytest.raises(SpanbookError, match="another task"):
        book.experiment("sums", spend, right, release="v1")
    with pytest.raises(SpanbookError, match="other evaluators"):
        book.experiment("sums", double, release="v1")
    book.dataset_remove("sums", "c0")
    with pytest.raises(SpanbookError, match="version 1 of the data set, not 2"):
        book.experiment("sums", double, right, release="v1")
    result = book.experiment("sums", str, right, release="v1", restart=True)
    assert (result.version, result.attempts, result.success.passed, book.runs().total) == (2, 5, 0, 17)


@pytest.mark.slow
def test_a_command_reads_the_input_and_its_calls_are_in_the_attempt(cli):
    Path("my cases.csv").write_text("id,input,expected\na,héllo,HÉLLO\nb,crash,\nc,hang,\n")
    name = module("""
        import sys, time, spanbook
        def right(output, expected):
            return output == expected
        if __name__ == "__main__":
            spanbook.init("shop", environment="production")
            assert (asked := sys.stdin.read()) == sys.argv[1]
            with spanbook.run("shop"), spanbook.llm("gpt-4o", provider="openai") as call:
                call.usage(input=400_000, output=0)
            time.sleep(3600 if asked == "hang" else 0)
            print(asked.upper() if asked != "crash" else 1 / 0)
    """)
    flags = ["--evaluator", f"{name}:right", "--timeout", "8s", "--concurrency", "3", "--json"]
    result = json.loads(cli("experiment", "my cases.csv", *flags, "--", sys.executable, f"{name}.py", "{input}").out)
    assert (result["dataset"], result["success"]["passed"], result["cost"]["usd"]) == ("my_cases.csv", 1, 3)
    assert [each["why"] for each in result["failures"]] == [
        "CommandFailed: exit code 1: ZeroDivisionError: division by zero",
        "no answer in 8 s",
    ]
    assert (cli.json("runs")["total"], cli.total()["runs"]) == (3, 0)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["sums"], "name either a function"),
        (["sum", "--task", "json:dumps"], "no data set is named 'sum'"),
        (["sums", "--task", "absent:task"], "cannot load absent"),
        (["sums", "--task", "operator:add"], "called with the case's input alone"),
        (["sums", "--task", "json:dumps", "--repeats", "0"], "`repeats` must be from 1"),
        (["sums", "--task", "json:dumps", "--timeout", "soon"], "cannot read the time"),
        (["sums", "--task", "json:dumps", "--budget", "nan"], "`budget` must be more than 0"),
        (["sums", "--task", "json:dumps", "--model", "gpt-4o"], "add --live"),
        (["sums", "--task", "json:dumps", "--release", EMAIL], "would scrub the name"),
        (["sums", "--", "no-such-program"], "cannot run no-such-program"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(cli, book, words, cause):
    assert cause in cli.error("experiment", *words)
    assert book.runs().total == 0


@pytest.mark.slow
@pytest.mark.parametrize("whom", [["SOURCE"], ["--user", "ann"]])
def test_forgetting_a_run_reaches_the_attempts_at_its_case(cli, home, whom):
    spanbook.init(record="content")
    with spanbook.run("shop", user="ann", request="my parrot is ill") as source:
        pass
    with spanbook.run("shop", user="bob", request="where is my order") as other:
        pass
    spanbook.shutdown()
    book = spanbook.open()
    book.dataset_add("asked", [source.id, other.id])
    book.experiment("asked", str.upper, release="v1")
    cli("forget", *(source.id if each == "SOURCE" else each for each in whom))
    assert leaks(home, ("parrot", "PARROT")) == []
    assert [run.answer for run in book.runs(release="v1").runs] == ["WHERE IS MY ORDER"]


@pytest.mark.slow
def test_attempts_that_another_home_stored_are_replaced_only_when_asked(book):
    book.experiment("sums", double, right, release="v1")
    # Homes may share a store, and each keep its own control database.
    with change_control(load_settings()) as control:
        for table in ("attempts", "experiments"):
            control.execute(f"DELETE FROM {table}")
    with pytest.raises(SpanbookError, match="the store has 6 attempts"):
        book.experiment("sums", abs, right, release="v1")
    assert book.runs(release="v1", verdict="pass").total == 6
    assert book.experiment("sums", abs, right, release="v1", restart=True).success.passed == 1
