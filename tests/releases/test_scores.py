"""Scores as figures: in lists, stats, comparisons, diagnoses, gates and metrics."""

import shlex
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from support.scored import run_id, store_releases
from support.spans import chat, hex_id, root

from spanbook.features.prometheus.meter import MAX_SERIES, Meter
from spanbook.features.releases.compare import compare
from spanbook.features.shared.filters import RunFilter
from spanbook.settings import load_settings
from spanbook.storage.store import Store


def compared(cli, code):
    return cli.json("compare", "v1", "v2", "--exit-code", code=code)


def gate(cli, text, *options, code=0):
    Path("tasks.toml").write_text(f"[[objective]]\nmin_runs = 5\n{text}")
    return cli.json("gate", "tasks.toml", "--release", "v2", *options, code=code)["checks"][0]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    "name, before, after, status, code",
    [
        ("stars", 5, 1, "worse", 1),
        ("stars", 1, 5, "better", 0),
        ("stars", 4, 4, "same", 0),
        ("toxicity_rating", 5, 1, "better", 0),
        ("toxicity", 0.1, 0.9, "worse", 1),
        ("noHallucination", True, False, "worse", 1),
        ("reward", -1e300, -3e300, "worse", 1),
        ("zorb", 5, 1, "changed", 1),
        ("zorb", 1, 5, "changed", 3),
        ("tone", "polite", "rude", "worse", 1),
        ("toxic", "no", "yes", "worse", 1),
        ("topic", "billing", "travel", "changed", 3),
    ],
)
def test_a_score_that_moves_in_five_cases_is_judged_by_its_direction(home, cli, name, before, after, status, code):
    store_releases(home, v1=[{name: before}] * 5, v2=[{name: after}] * 5)
    result = compared(cli, code)
    assert ([each["status"] for each in result["scores"]], result["regression"]) == ([status], code == 1)
    assert (name in result["summary"]) == (status != "same")
    assert name in cli("compare", "v1", "v2").out


@pytest.mark.slow
def test_a_declared_direction_overrules_the_name(home, cli):
    store_releases(home, v1=[{"stars": 5, "words": 90}] * 6, v2=[{"stars": 1, "words": 20}] * 6)
    result = cli.json("compare", "v1", "v2", "--exit-code", "--lower-is-better", "Stars", "--neutral", "words")
    assert [each["status"] for each in result["scores"]] == ["better", "changed"]
    assert "stars" in cli.error("compare", "v1", "v2", "--lower-is-better", "stars", "--neutral", "stars")


@pytest.mark.slow
def test_a_fall_in_one_slice_is_found_there(home, cli):
    before, after = (
        [{"slice": "rare", "stars": stars}] * 8 + [{"slice": "usual", "stars": 4}] * 300 for stars in (5, 2)
    )
    store_releases(home, v1=before, v2=after)
    assert compared(cli, 1)["affected_slices"] == ["rare"]


@pytest.mark.slow
def test_unscored_runs_and_errors_are_unknown_and_never_zero(home, cli):
    store_releases(home, "a1", v1=[{"stars": 4}] * 20, v2=[{"stars": 4}] * 8 + [{"stars": TimeoutError("slow")}] * 12)
    result = compared(cli, 3)
    [stars] = result["scores"]
    assert (stars["status"], stars["new"], stars["new_coverage"]) == ("same", 4, 0.4)
    assert "failed on 12 runs" in " ".join(result["unknowns"])
    assert "failed on 12 of 20" in gate(cli, 'metric = "score:stars"\nmin = 3', code=1)["detail"]


@pytest.mark.slow
def test_another_version_of_the_evaluator_is_a_doubt(home, cli):
    store_releases(home, "a1", v1=[{"stars": 4}] * 6)
    store_releases(home, "b2", v2=[{"stars": 4}] * 6)
    assert "version a1 in v1 and b2 in v2" in compared(cli, 3)["unknowns"][0]
    assert gate(cli, 'metric = "score:stars"\nmax_fall = 1', "--baseline", "v1", code=1)["status"] == "insufficient"


@pytest.mark.slow
def test_many_scores_that_did_not_change_are_rarely_called_worse(home):
    random = Random(1)
    releases = {
        f"r{number}": [{f"quality{name}": random.randint(1, 5) for name in range(30)} for _ in range(30)]
        for number in range(21)
    }
    with store_releases(home, **releases).read() as snapshot:
        assert sum(compare(snapshot, f"r{n}", f"r{n + 1}", RunFilter()).regression for n in range(20)) <= 1


@pytest.mark.slow
def test_runs_are_sorted_grouped_and_filtered_by_the_score_that_counts(home, cli):
    store_releases(home, v1=[{"stars": 10}, {"stars": 2.5}, {"stars": 9}, {}])
    cli("score", run_id("v1", 2), "stars", "0", "--author", "reviewer")
    listed = cli.json("runs", "--sort", "score:stars:asc")
    assert [listed["sort_values"][each["run"]] for each in listed["runs"]] == ["0", "2.5", "10", None]
    cli("score", run_id("v1", 2), "stars", "--withdraw")
    groups = cli.json("stats", "--by", "score:stars", "--sort", "score:stars")["groups"]
    assert [each["by"]["score:stars"] for each in groups] == ["10", "9", "2.5", None]
    for value in ("10", "2.5", "-"):
        assert cli.total("--where", f"score:stars={value}")["runs"] == 1
    assert cli.total()["scores"]["stars"]["coverage"] == 0.75
    assert cli.json("overview")["releases"][0]["metrics"]["scores"]["stars"]["mean"] == pytest.approx(21.5 / 3)
    assert "did you mean 'stars'" in cli.error("runs", "--sort", "score:star")
    assert "score:stars" in cli.error("stats", "--by", "stars")


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    "text, status",
    [
        ('metric = "score:Stars"\nmin = 3', "pass"),
        ('metric = "score:Stars"\nmin = 3.5', "fail"),
        ('metric = "score:Stars"\nmax_fall = 2\nbaseline = "v1"', "pass"),
        ('metric = "score:Stars"\nmax_fall = 1.9\nbaseline = "v1"', "fail"),
        ('metric = "score:Stars"\nmax_fall = 9\nbaseline = "v0"', "insufficient"),
        ('metric = "score:Stars"\nmax_fall = 9\nbaseline = "v2"', "insufficient"),
        ('metric = "score:tone=rude"\nmax = 0.4', "fail"),
        ('metric = "score:tone=rude"\nmax_rise = 0.5\nbaseline = "v1"', "pass"),
        ('metric = "score:tone"\nmax = 1', "insufficient"),
        ('metric = "score:absent"\nmax = 1', "insufficient"),
        ('metric = "latency_p50_ms"\nmax_rise = 0\nbaseline = "v1"', "pass"),
    ],
)
def test_a_gate_limits_a_score_outright_or_against_a_baseline(home, cli, text, status):
    after = [{"Stars": 3, "tone": tone} for tone in ("polite", "rude") * 3]
    store_releases(home, v1=[{"Stars": 5, "tone": "polite"}] * 6, v2=after)
    assert gate(cli, text, code=int(status != "pass"))["status"] == status


_PROGRAM = """
import sys, spanbook
from spanbook.testing import FakeClock
release = (sys.argv[1:] or ["v2"])[0]
spanbook.init(release=release, clock=FakeClock())
for number in range(16):
    with spanbook.run("agent", scenario=str(number)):
        spanbook.score("stars", 1 if release == "v2" and number < 12 and not spanbook.pinned("prompt") else 5)
"""


@pytest.mark.slow
def test_a_rerun_finds_what_lowered_a_score_and_the_task_guards_it(cli):
    Path("scenarios.py").write_text(_PROGRAM)
    command = [sys.executable, "scenarios.py"]
    for release in ("v1", "v2"):
        subprocess.run([*command, release], check=True)
    assert "executed ablation can explain a change in score:stars" in cli.json("diagnose", "v1", "v2")["summary"]
    report = cli.json("diagnose", "v1", "v2", "--rerun", shlex.join(command), "--out", "report")
    assert (report["conclusion"], report["root_cause"]) == ("confirmed", "prompt")
    cli("gate", "report/tasks.toml", "--release", "v1")
    cli("gate", "report/tasks.toml", "--release", "v2", code=1)


def test_the_metrics_have_a_bounded_number_of_scores_and_no_sentences(home):
    def gauges(store):
        with store.read() as snapshot:
            return {family.name: family.series for family in Meter(snapshot).measure(snapshot)}

    found = gauges(store_releases(home, v1=[{"stars": -2, "tone": "rude"}, {"stars": 1, "tone": "call me at home"}]))
    assert [each.value for each in found["spanbook.score.mean"]] == [-0.5]
    assert [each.labels["gen_ai.evaluation.score.label"] for each in found["spanbook.score.labels"]] == ["rude"]
    many = gauges(store_releases(home, v2=[{f"s{number}": 1 for number in range(MAX_SERIES + 9)}]))
    assert len(many["spanbook.score.runs"]) == MAX_SERIES


@pytest.mark.parametrize(("rude", "is_doubted"), [(3, True), (12, False)])
def test_a_failed_limit_on_a_share_says_if_the_change_could_be_chance(home, cli, rude, is_doubted):
    def tones(rude):
        return [{"tone": "rude" if number < rude else "polite"} for number in range(20)]

    store_releases(home, v1=tones(1), v2=tones(rude))
    check = gate(cli, 'metric = "score:tone=rude"\nmax_rise = 0.05\nbaseline = "v1"', code=1)
    assert (check["status"], "could be chance" in check["detail"]) == ("fail", is_doubted)


@pytest.mark.parametrize(("fall", "is_doubted"), [(0.3, True), (2, False)])
def test_a_failed_limit_on_a_mean_says_if_the_change_could_be_chance(home, cli, fall, is_doubted):
    before, after = ([{"stars": number % 5 - less} for number in range(20)] for less in (0, fall))
    store_releases(home, v1=before, v2=after)
    check = gate(cli, 'metric = "score:stars"\nmax_fall = 0.2\nbaseline = "v1"', code=1)
    assert (check["status"], "could be chance" in check["detail"]) == ("fail", is_doubted)


@pytest.mark.parametrize("metric", ["latency_p50_ms", "tokens_per_run", "input_tokens_per_call"])
@pytest.mark.parametrize(("rise", "is_doubted"), [(20, True), (900, False)])
def test_so_does_a_failed_limit_on_a_percentile_or_on_tokens(home, cli, metric, rise, is_doubted):
    spans = []
    for release, more in (("v1", 0), ("v2", rise)):
        for number in range(20):
            own = {"trace": hex_id(f"{release} {number}", 16), "resource": {"service.version": release}}
            size = 100 + 40 * number + more
            spans += [root(0, size, **own), chat("ask", 0, size, input=size, **own)]
    Store(load_settings()).add(spans)
    check = gate(cli, f'metric = "{metric}"\nmax_rise = 10\nbaseline = "v1"', "--release", "v2", code=1)
    assert (check["status"], "could be chance" in check["detail"]) == ("fail", is_doubted)


@pytest.mark.parametrize(("test", "runs"), [("<3", 1), (" <= 3", 2), ("!=3", 2), (">=5", 1), ("=3", 1)])
def test_where_takes_a_comparison_with_a_score(home, cli, test, runs):
    store_releases(home, v1=[{"stars": 1}, {"stars": 3}, {"stars": 5}])
    assert cli.json("runs", "--where", f"score:stars{test}")["total"] == runs
