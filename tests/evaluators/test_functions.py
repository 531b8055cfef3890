"""Python functions, and what becomes of any evaluator's results."""

import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.evaluating import evaluator_file, outcomes, store_talks, talk, verdicts
from support.server import Server

import spanbook
from spanbook.features.evaluators.calling import Caller
from spanbook.features.evaluators.loading import load_evaluators
from spanbook.features.evaluators.subject import Subject
from spanbook.features.scores.review_form import save_form
from spanbook.settings import load_settings
from spanbook.storage.store import Store

MISBEHAVING = """
import os, sys
def check(output):
    print("looking at", output)
    while output == "hang": pass
    if output == "crash": os._exit(3)
    if output == "exit": sys.exit(0)
    return {"none": None, "good": True}[output]
"""


@pytest.mark.slow
def test_each_public_function_of_a_file_is_an_evaluator(cli):
    store_talks(cli, talk("a", "Refunded.", ["refund"]), talk("b", "No."))
    Path("checks.py").write_text("""
from os.path import join
print("loading")
def _helper(x): return x
def refunds(output, tools): return "refund" in tools, f"It said {output}"
async def length(messages): return len(messages)
def topic(input, run): return f"{run.run}: {input}"
def exact(output, expected): return output == expected
""")
    report = {each["name"]: each for each in cli.json("evaluate", "checks.py")["evaluators"]}
    assert list(report) == ["refunds", "length", "topic", "exact"]
    assert (report["refunds"]["passed"], report["length"]["mean"], report["exact"]["unknown"]) == (1, 2.5, 2)
    assert outcomes(cli, "topic") == {"a": "a: Help with a", "b": "b: Help with b"}
    # `exact` could not tell, and might have failed the first.
    assert verdicts(cli) == {"a": None, "b": "fail"}
    assert [each["reason"] for each in cli.json("digest", "b")["evaluations"]] == [None, None, "It said No.", None]
    assert [run["run"] for run in cli.json("runs", "--score", "length>2")["runs"]] == ["a"]


@pytest.mark.slow
def test_a_function_that_misbehaves_is_an_error_on_that_run_alone(cli):
    store_talks(cli, *(talk(each, each) for each in ("crash", "exit", "good", "hang", "none", "private words")))
    Path("checks.py").write_text(MISBEHAVING)
    cli.json("evaluate", evaluator_file({"name": "check", "function": "checks.py:check", "timeout_seconds": 1}))
    assert outcomes(cli, "check") == {
        "crash": "error: its process ended with status 3",
        "exit": "error: raised SystemExit at checks.py:7",
        "good": "pass",
        "hang": "error: gave no result in 1 s",
        "none": "error: returned None, where a bool, a finite number or a label with some text is needed",
        "private words": "error: raised KeyError at checks.py:8",
    }
    assert {run for run, verdict in verdicts(cli).items() if verdict} == {"good"}
    assert "check error: gave no result in 1 s" in cli("digest", "hang").out


@pytest.mark.parametrize(
    ("returned", "value"),
    [(np.True_, True), (np.float32(2), 2.0), (0, 0.0), ((" fine ", "why"), "fine")]
    + [(junk, None) for junk in (float("nan"), 10**400, "", {"score": 1}, [True], (True, 1), np.array([1, 2]))],
)
def test_only_a_bool_a_number_or_a_label_is_a_result(returned, value):
    def check(output):
        return returned

    [evaluator] = load_evaluators(check)
    result = evaluator.check(Subject(output=None))
    assert (result.value, type(result.value), bool(result.error)) == (value, type(value), value is None)


@pytest.mark.slow
def test_it_resumes_and_a_new_version_replaces_the_old_results(cli):
    store_talks(cli, talk("a"), talk("b"), talk("c"))
    Path("checks.py").write_text("def good(run): return True")
    done = [
        cli.json("evaluate", "checks.py", *flags)["evaluators"][0] for flags in (["--limit=2"], [], [], ["--again"])
    ]
    assert [(each["evaluated"], each["left"], each["runs"]) for each in done] == [
        (2, 1, 2),
        (1, 0, 3),
        (0, 0, 3),
        (3, 0, 3),
    ]
    Path("checks.py").write_text("def good(run): return {'a': False, 'b': 1}[run.run]")
    cli("evaluate", "checks.py")
    [listed] = cli.json("evaluators")["evaluators"]
    assert listed["version"] != done[0]["version"] and (listed["scored"], listed["errors"]) == (2, 1)
    assert verdicts(cli) == {"a": "fail", "b": None, "c": None}
    cli("evaluate", "checks.py", "--withdraw")
    assert cli.json("evaluators")["evaluators"] == cli.rows("SELECT * FROM scores") == []
    assert set(verdicts(cli).values()) == {None}


@pytest.mark.slow
def test_a_persons_verdict_counts_whether_it_came_before_or_after(cli):
    store_talks(cli, talk("before"), talk("after"), talk("own", verdict="pass"), talk("nobody"))
    cli("score", "before", "verdict", "pass")

    def strict(run):
        return False

    def lax(run):
        return True

    book = spanbook.open()
    book.evaluate(strict)
    book.evaluate([lax])
    cli("score", "after", "verdict", "pass")
    assert verdicts(cli) == {"before": "pass", "after": "pass", "own": "pass", "nobody": "fail"}
    cli("reanalyze")
    cli("score", "before", "verdict", "--withdraw")
    assert verdicts(cli) == {"before": "fail", "after": "pass", "own": "pass", "nobody": "fail"}


def test_a_person_who_agrees_on_the_page_has_given_a_verdict(cli):
    store_talks(cli, talk("a"))
    cli("evaluate", evaluator_file({"name": "finds", "must_call": "find"}))
    save_form(Store(load_settings()), {"run": "a", "verdict": "fail"})
    assert cli.json("evaluators")["evaluators"][0]["agreement"]["rate"] == 1


def test_a_comment_keeps_the_version_and_edited_code_is_not_run_under_the_old_one():
    Path("checks.py").write_text("def good(output): return False")
    [evaluator] = load_evaluators("checks.py")
    Path("checks.py").write_text("def good(output):\r\n    return False  # for now\r\n")
    assert load_evaluators("checks.py")[0].version == evaluator.version
    Path("checks.py").write_text("def good(output): return True")
    with closing(Caller(evaluator, Store(load_settings()))) as caller:
        assert "its file has changed" in caller.call(Subject(output="")).error


@pytest.mark.slow
def test_agreement_is_with_the_verdicts_that_no_evaluator_gave(cli):
    given = {"p1": "pass", "p2": "pass", "p3": "pass", "f1": "fail", "f2": "fail"}
    store_talks(cli, *(talk(run, verdict=verdict) for run, verdict in given.items()), talk("p4"), talk("unjudged"))
    cli("score", "p4", "verdict", "pass")

    def good(run):
        return run.run not in ("p1", "p2", "f1")

    def stars(run):
        return 5 if run.run.startswith("p") else 2

    verdict, number = (each.agreement for each in spanbook.open().evaluate([good, stars]).evaluators)
    assert (verdict.runs, verdict.rate, verdict.kappa, verdict.false_passes, verdict.false_fails) == (6, 0.5, 0, 1, 2)
    assert (number.mean_on_passed, number.mean_on_failed) == (5, 2)
    assert "agrees on 50% of 6 judged runs (kappa 0.00)" in cli("evaluators").out


def test_filters_choose_the_runs_and_the_report_keeps_them(cli):
    store_talks(cli, talk("a", task="x"), talk("b", task="y"), talk("c", task="x", verdict="pass"))
    path = evaluator_file({"name": "finds", "must_call": "find", "where": "scenario=x"})
    [report] = cli.json("evaluate", path, "--unjudged")["evaluators"]
    assert (report["failed"], outcomes(cli, "finds")) == (1, {"a": "fail"})


def test_a_slow_evaluator_does_not_hold_up_another(cli):
    store_talks(cli, talk("a"), talk("b"))
    last_seen = threading.Event()

    def waits(run):
        return last_seen.wait(20)

    def quick(run):
        if run.run == "b":
            last_seen.set()
        return 1

    assert spanbook.open().evaluate([waits, quick]).evaluators[0].passed == 2


@pytest.mark.slow
def test_results_survive_an_export_and_go_with_a_forgotten_run(cli, tmp_path):
    store_talks(cli, talk("a"), talk("b"))
    Path("checks.py").write_text("def good(run): return {'a': True}[run.run]")
    cli("evaluate", "checks.py")
    Path("all.jsonl").write_text(cli("export").out)
    cli("import", "all.jsonl", "--home", tmp_path / "other")
    assert cli.json("evaluators", "--home", tmp_path / "other") == cli.json("evaluators")
    cli("forget", "b")
    assert cli.rows("SELECT DISTINCT run FROM annotations") == [["a"]]


@pytest.mark.slow
def test_a_runs_page_shows_the_error_and_no_route_evaluates(cli, home):
    store_talks(cli, talk("a"))
    Path("checks.py").write_text("def good(run): raise ValueError('<b>odd')")
    cli("evaluate", "checks.py")
    with Server(home) as server:
        page = server.read("/runs/a").body.decode()
        assert "error: raised ValueError at checks.py:1" in page and "&lt;b&gt;odd" in page
        assert [server.read(f"/api/{name}").status for name in ("evaluators", "evaluate")] == [200, 404]
