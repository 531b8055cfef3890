"""The comparison by case."""

from collections import Counter
from pathlib import Path
from random import Random

import pytest
from markdown_it import MarkdownIt
from support.scored import attempts, run_id, store_releases
from support.spans import hex_id, root, write_otlp
from support.talk import HOSTILE, exchange, user

from spanbook.features.releases.case_statistics import Tally, chance_of_breaking, kind_of
from spanbook.features.releases.compare import compare
from spanbook.features.shared.filters import RunFilter


def store_swap(home, repeats):
    """Ten cases, of which seven pass on each side: three broke and three were fixed."""
    before, after = ({f"c{n}": each * repeats for n, each in enumerate(side)} for side in ("pppppppfff", "fffppppppp"))
    store_releases(home, v1=attempts(before), v2=attempts(after))


@pytest.mark.slow
@pytest.mark.parametrize("repeats, code, chance", [(1, 3, 42 / 64), (3, 1, 0.00223)])
def test_fixed_cases_do_not_hide_broken_ones(home, cli, repeats, code, chance):
    store_swap(home, repeats)
    result = cli.json("compare", "v1", "v2", "--exit-code", code=code)
    assert "3 broke (c0, c1, c2) and 3 were fixed (c7, c8, c9)" in result["summary"]
    assert [each["scenario"] for each in result["flipped"]["fixed"]] == ["c7", "c8", "c9"]
    assert result["flipped"]["p_value"] == pytest.approx(chance, abs=1e-5)
    assert "too few to know" in " ".join(result["unknowns"])
    assert cli.json("diagnose", "v1", "v2")["conclusion"] == "inconclusive"


def test_a_flaky_case_is_not_broken_and_lowers_pass_k(home, cli):
    store_releases(home, v1=attempts({"a": "ppp", "b": "ppp"}), v2=attempts({"a": "ppp", "b": "pfp"}))
    flipped = cli.json("compare", "v1", "v2")["flipped"]
    assert ([each["scenario"] for each in flipped["flaky"]], flipped["broken"]) == (["b"], [])
    assert flipped["flaky"][0]["new"]["run"] == run_id("v2", 4)
    assert [each["new"] for each in flipped["pass_k"]] == pytest.approx([5 / 6, 2 / 3, 1 / 2], abs=1e-6)


@pytest.mark.parametrize(
    "tally, kind",
    [
        ((9, 10, 1, 10), "broken"),
        ((1, 10, 9, 10), "fixed"),
        ((2, 3, 0, 3), "flaky"),
        ((9500, 10**4, 9000, 10**4), "flaky"),
    ],
)
def test_a_case_that_still_passes_at_times_is_broken_only_if_it_fell_far_and_surely(tally, kind):
    assert kind_of(Tally(*tally)) == kind


def test_single_attempts_get_mcnemars_exact_test():
    tallies = Counter({Tally(1, 1, 0, 1): 8, Tally(0, 1, 1, 1): 2, Tally(1, 1, 1, 1): 90})
    assert chance_of_breaking(tallies, 8) == pytest.approx((45 + 10 + 1) / 1024)


@pytest.mark.slow
def test_both_answers_are_shown_as_text_and_stay_out_of_a_diagnosis(cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_RECORD", "content")
    answers = {"v1": "Five days.", "v2": f"@octocat fixes #12 {HOSTILE}"}
    for (release, answer), verdict in zip(answers.items(), ("pass", "fail"), strict=True):
        run = run_id(release, 0)
        spans = exchange(run, [user("How long?")], answer, scenario="a|b", resource={"service.version": release})
        cli("import", write_otlp(Path(f"{release}.json"), spans))
        cli("score", run, "verdict", verdict)
        cli("score", run, "stars", len(verdict))
    [case] = cli.json("compare", "v1", "v2")["flipped"]["broken"]
    assert (case["request"], case["base"]["answer"], case["new"]["scores"]) == ("How long?", "Five days.", {"stars": 4})
    assert case["new"]["cost_usd"] > 0
    html = MarkdownIt().enable("table").render(cli("compare", "v1", "v2", "--markdown").out)
    assert "<td>a|b</td>" in html
    assert "<td>Five days.</td>" in html
    assert not [each for each in ("<script", "<img", "<a ", "<strong", "@octocat", "#12", "https://") if each in html]
    assert "Five days." not in cli("diagnose", "v1", "v2", "--json").out


def simulated(random, rates):
    repeats = ("".join("fp"[random.random() < rate] for _ in range(3)) for rate in rates)
    return attempts({f"c{number}": verdicts for number, verdicts in enumerate(repeats)})


@pytest.mark.slow
@pytest.mark.parametrize("fall, fewest, most", [("none", 0, 5), ("in some", 90, 100), ("in all", 90, 100)])
def test_a_fall_of_fifteen_points_is_found_and_flakiness_is_not_taken_for_one(home, fall, fewest, most):
    """100 comparisons of 100 cases with 3 repeats, of which 20 cases are flaky."""
    random, before = Random(7), [1.0] * 65 + [0.5] * 20 + [0.0] * 15
    after = {"none": before, "in some": [0.0] * 15 + before[15:], "in all": [rate * 0.8 for rate in before]}[fall]
    worse = 0
    for batch in range(10):
        sides = {
            f"{name}{n}": simulated(random, rates) for n in range(10) for name, rates in (("a", before), ("b", after))
        }
        with store_releases(home / str(batch), **sides).read() as snapshot:
            worse += sum(compare(snapshot, f"a{n}", f"b{n}", RunFilter()).regression for n in range(10))
    print(f"{worse} of 100 were called worse")
    assert fewest <= worse <= most


@pytest.mark.parametrize(
    "milliseconds, status, lead",
    [
        ((800, 1100, 900, 1300, 700), "better", "Nothing is measurably worse in v2 than in v1; it is better overall."),
        ((800, 1900, 1000, 1700, 1100), "inconclusive", "v2 succeeds more often than v1, but there is too little"),
    ],
)
def test_a_fix_is_named_first_however_the_time_of_a_few_runs_varies(cli, milliseconds, status, lead):
    sides = ("v1", "fail", (800, 1100, 900, 1300, 700)), ("v2", "pass", milliseconds)
    runs = [
        root(0, ms, trace=hex_id(f"{name} {n}", 16), resource={"service.version": name}, scenario="a", verdict=verdict)
        for name, verdict, times in sides
        for n, ms in enumerate(times)
    ]
    cli("import", write_otlp(Path("runs.json"), runs))
    result = cli.json("compare", "v1", "v2")
    assert (result["status"], result["summary"][: len(lead)]) == (status, lead)
