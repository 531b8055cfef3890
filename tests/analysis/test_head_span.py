"""In a trace across services, the outermost run or agent owns the run."""

from random import Random

import pytest
from support.spans import LONG_AFTER, T0, TRACE, hex_id, span, tool, write_otlp

import spanbook
import spanbook.testing
from spanbook.analysis.run import Run
from spanbook.analysis.summary import summarise
from spanbook.analysis.verdicts import find_basis, judge
from spanbook.model.records import Score
from spanbook.pricing.pricer import Pricer

FRONT = {"service.name": "front", "service.version": "1"}
BACK = {"service.name": "back", "service.version": "9"}
SAYS = {"stop_reason": "max_steps", "verdict": "fail", "slice": "refund", "user.id": "ann"}


def caller(kind="agent", parent=None, **given):
    return span("caller", kind, 0, 1000, parent, resource=FRONT, **SAYS | given)


def callee(skew=0, parent="ask", kind="run", **given):
    says = {"stop_reason": "done", "verdict": "pass", "slice": "lookup", "user.id": "bob"}
    return span("callee", kind, 200 + skew, 700 + skew, parent, resource=BACK, remote_parent=True, **says | given)


ASK = tool("ask", 100, 800, "caller", resource=FRONT)


def row_of(spans, scores=()):
    row = summarise(run := Run(TRACE, spans, (), LONG_AFTER), Pricer(None))
    row.verdict_basis = find_basis(run, scores)
    judge(row, scores)
    return row


def verdict(label, at):
    return Score(TRACE, "verdict", T0, label=label, span_id=at and hex_id(at))


@pytest.mark.parametrize("seed", range(60))
def test_the_caller_owns_the_run_whatever_the_shape_order_and_clocks(seed):
    random = Random(seed)
    kind, around = random.choice(["run", "agent"]), random.choice([None, "request", "gateway"])
    spans = [
        caller(kind, around, remote_parent=around == "gateway"),
        ASK,
        callee(
            random.choice([0, -5000, 5000]),
            random.choice(["ask", "a span that went elsewhere"]),
            random.choice(["run", "agent"]),
            status=random.choice(["ok", "error"]),
        ),
    ]
    spans += [span("request", "other", 0, 1000, None, resource=FRONT)] * (around == "request")
    random.shuffle(spans)
    row = row_of(spans, [verdict("pass", "callee")] * random.randrange(2))
    assert (row.name, row.stop_reason, row.verdict) == ("caller", "max_steps", "fail")
    assert (row.service, row.release, row.slice, row.user) == ("front", "1", "refund", "ann")
    assert (row.start_ns, row.duration_ns) == (T0, 10**9)


def test_a_callee_gives_its_caller_no_verdict_and_no_error():
    judge = span("judge", "verifier", 300, 400, "callee", resource=BACK, verdict="pass")
    spans = [caller(stop_reason=None, verdict=None), ASK, callee(parent="elsewhere", status="error"), judge]
    row = row_of(spans, [verdict("pass", "judge")])
    assert (row.stop_reason, row.verdict) == ("done", None)


def test_a_verdict_on_the_whole_run_outweighs_what_it_states():
    assert row_of([caller(), ASK, callee()], [verdict("pass", "")]).verdict == "pass"
    assert row_of([caller(), ASK, callee()], [verdict("pass", "ask")]).verdict == "pass"


def test_another_service_may_judge_a_run_that_has_no_verdict():
    judge = span("judge", "verifier", 300, 400, "ask", resource=BACK, verdict="pass")
    assert row_of([caller(verdict=None), ASK, judge]).verdict == "pass"
    assert row_of([caller(), ASK, judge], [verdict("pass", "judge")]).verdict == "fail"


def test_a_callee_does_not_stand_in_for_a_caller_that_died():
    row = row_of([ASK, callee()])
    assert (row.service, row.stop_reason, row.verdict) == ("front", "unknown", None)


def test_the_caller_takes_over_when_it_arrives_last(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "back.json", [callee()]))
    assert cli.json("digest")["service"] == "back"
    cli("import", write_otlp(tmp_path / "front.json", [caller(), ASK]))
    [run] = cli.json("runs")["runs"]
    assert (run["release"], run["stop_reason"], run["verdict"]) == ("1", "max_steps", "fail")


def test_a_score_made_in_a_callees_run_is_about_that_run():
    with spanbook.testing.capture() as captured:
        with spanbook.run("caller") as run:
            with spanbook.run("callee", parent=spanbook.extract(spanbook.inject())):
                spanbook.score("verdict", "pass")
            run.finish("max_steps", verdict="fail")
        digest = captured.digest()
    assert (digest.name, digest.stop_reason, digest.verdict, digest.scores) == ("caller", "max_steps", "fail", {})


@pytest.mark.parametrize(("reason", "found"), [("max_steps", [("abnormal_stop", "medium")]), ("done", [])])
def test_a_callee_that_was_cut_short_is_a_finding_of_its_caller(reason, found):
    row = row_of([caller(stop_reason="done", verdict=None), ASK, callee(stop_reason=reason)])
    assert (row.stop_reason, [(each.code, each.severity) for each in row.findings]) == ("done", found)
