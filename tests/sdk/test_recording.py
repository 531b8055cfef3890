import logging
from contextlib import suppress
from pathlib import Path

import pytest

import spanbook
from spanbook.testing import capture


def by_name(captured):
    return {span.name: span for span in captured.spans()}


def support_run(clock):
    @spanbook.tool(side_effect="read")
    def search(query):
        clock.advance(0.2)
        return [query]

    with spanbook.run("support", slice="refund", session="s-1", user="u-1") as run:
        with spanbook.step(reason="needs the policy") as step:
            step.budget(steps=4, usd=0.5)
            with spanbook.llm("gpt-4.1-mini", provider="openai", messages=[{"role": "user", "content": "hi"}]) as call:
                clock.advance(0.1)
                call.first_token()
                clock.advance(0.3)
                call.first_token()
                call.usage(input=1000, output=100, cache_read=800)
            search("refund time")
            with spanbook.span("rank", kind="other", attributes={"top_k": 5}):
                spanbook.log("ranked", hits=3)
        run.finish("done", verdict="pass")


def test_a_run_is_recorded_with_its_tree_counts_and_cost(captured):
    support_run(captured.clock)
    digest, spans = captured.digest(), by_name(captured)

    assert (digest.name, digest.stop_reason, digest.verdict, digest.slice) == ("support", "done", "pass", "refund")
    assert (digest.llm_calls, digest.tool_calls, digest.findings) == (1, 1, [])
    assert digest.cost.usd == pytest.approx((200 * 0.4 + 800 * 0.1 + 100 * 1.6) / 1e6)
    assert digest.duration_ms == pytest.approx(600, abs=1)
    assert digest.reasons[0].reason == "needs the policy"
    assert spans["execute_tool search"].parent_id == spans["step 1"].span_id
    assert spans["step 1"].attributes["spanbook.budget.steps"] == 4
    assert spans["rank"].attributes == {"top_k": 5}
    assert spans["chat gpt-4.1-mini"].attributes["gen_ai.response.time_to_first_chunk"] == pytest.approx(0.1, abs=1e-3)
    [log] = captured.logs()
    assert (log.event, log.attributes, log.span_id) == ("ranked", {"hits": 3}, spans["rank"].span_id)


def test_the_same_seed_gives_the_same_bytes():
    def journal(seed):
        with capture(seed=seed) as captured:
            support_run(captured.clock)
            [file] = Path(captured.home).glob("journal/*.jsonl")
            return file.read_bytes()

    assert journal(1) == journal(1) != journal(2)


def test_before_init_nothing_is_recorded_and_everything_works(home):
    @spanbook.tool
    def add(a, b):
        spanbook.current().retry("again")
        return a + b

    with spanbook.run("r") as run, spanbook.llm("m") as call, spanbook.verifier("v") as verifier:
        call.usage(input=1)
        call.first_token()
        verifier.verdict(True)
        spanbook.log("event")
        spanbook.score("stars", 5)
        run.finish()
        assert add(1, 2) == 3
        assert spanbook.inject() == {}
    assert run.id is None
    assert spanbook.flush()
    assert not home.exists()


def test_a_function_decorated_before_init_is_traced_after_it():
    @spanbook.agent("researcher")
    def research():
        return "found"

    with capture() as captured, spanbook.run("r"):
        assert [research(), research()] == ["found", "found"]
        assert [span.kind for span in captured.spans()] == ["run", "agent", "agent"]


@pytest.mark.parametrize(
    ("error", "stop_reason"),
    [
        (ValueError("boom"), "error"),
        (KeyboardInterrupt(), "interrupted"),
        (SystemExit(0), "done"),
        (SystemExit(3), "error"),
    ],
)
def test_an_exception_passes_through_and_sets_the_stop_reason(captured, error, stop_reason):
    with pytest.raises(type(error)) as raised, spanbook.run("r"):
        raise error
    assert raised.value is error
    assert captured.digest().stop_reason == stop_reason


def test_a_failed_tool_keeps_its_first_line_and_frames(captured):
    @spanbook.tool
    def fetch():
        raise TimeoutError("no answer\nsecond line")

    with spanbook.run("r"), pytest.raises(TimeoutError):
        fetch()
    span = by_name(captured)["execute_tool fetch"]
    assert (span.status, span.message) == ("error", "no answer")
    assert span.attributes["spanbook.error.class"] == "transport"
    assert span.events[0].attributes["exception.stacktrace"].endswith("in fetch")


def test_a_reported_failure_is_a_tool_error_and_an_expected_one_is_counted_apart(captured):
    @spanbook.tool(ok=lambda result: result["exit"] == 0)
    def shell(command):
        return {"exit": 1}

    with spanbook.run("r"):
        shell("ls")
        with spanbook.tool("pytest") as call:
            call.fail("1 failed", expected=True)
    digest = captured.digest()
    assert (digest.tool_calls, digest.tool_errors, digest.expected_failures) == (2, 1, 1)
    assert by_name(captured)["execute_tool shell"].status == "ok"


def test_arguments_have_one_fingerprint_however_they_are_passed(captured):
    @spanbook.tool
    def lookup(city, units="C"):
        return None

    with spanbook.run("r"):
        lookup("Paris", "C")
        lookup(units="C", city="Paris")
        lookup("Paris", units="C")
    assert [finding.code for finding in captured.digest().findings] == ["spinning"]


def test_calls_with_objects_that_cannot_be_seen_are_not_taken_for_repeats(captured):
    @spanbook.tool
    def handle(item):
        return None

    with spanbook.run("r"):
        for _ in range(4):
            handle(object())
    assert captured.digest().findings == []


def test_retries_are_attempts_of_one_call_and_a_fallback_is_billed_as_its_own_model(captured):
    with spanbook.run("r"), spanbook.llm("gpt-4o") as call:
        call.retry("overloaded", delay=2, budget_left=10, fallback="gpt-4.1-mini")
        captured.clock.advance(2.5)
        call.usage(input=1_000_000, output=0)
    digest = captured.digest()
    assert (digest.llm_calls, digest.retries, digest.model, digest.cost.usd) == (1, 1, "gpt-4.1-mini", 0.4)
    assert digest.time.waiting_ms == 2000


def test_depends_on_gives_the_critical_path(captured):
    with spanbook.run("r"):
        with spanbook.llm("m") as plan:
            captured.clock.advance(0.08)
        quick, slow = (spanbook.span(name, "retrieval", depends_on=[plan]).start() for name in ("quick", "slow"))
        captured.clock.advance(0.12)
        quick.end()
        captured.clock.advance(0.08)
        slow.end()
        with spanbook.verifier("check", depends_on=[quick, slow]) as check:
            captured.clock.advance(0.04)
            check.verdict(False)
    digest = captured.digest()
    assert digest.critical_path_ms == pytest.approx(320, abs=0.1)
    assert digest.critical_path_inferred is False
    assert [finding.code for finding in digest.findings] == ["false_success"]


def test_guards_and_approvals_record_their_decisions(captured):
    with spanbook.run("r"):
        with spanbook.guard("budget") as guard:
            guard.decide("deny", "over the limit")
        with spanbook.approval("refund") as approval:
            captured.clock.advance(5)
            approval.decide("approved")
    digest = captured.digest()
    assert [(each.decision, each.reason) for each in digest.reasons] == [("deny", "over the limit"), ("approved", None)]
    assert digest.time.person_ms == pytest.approx(5000, abs=1)


def test_a_score_can_judge_a_run_afterwards(captured):
    with spanbook.run("r") as run:
        spanbook.score("stars", 4)
    spanbook.score("verdict", False, run=run.id)
    digest = captured.digest()
    assert (digest.verdict, digest.scores) == ("fail", {"stars": 4, "verdict": "fail"})


def test_headers_continue_a_trace_in_another_service(captured):
    with spanbook.run("caller") as caller, spanbook.tool("remote") as call:
        headers = spanbook.inject({"accept": "*/*"})
        with spanbook.run("callee", parent=spanbook.extract(headers)):
            pass
    callee = by_name(captured)["invoke_agent callee"]
    assert (callee.trace_id, callee.parent_id, callee.remote_parent) == (caller.id, call.context.span_id, True)
    assert captured.digest().name == "caller"


def test_a_run_inside_a_run_is_a_new_trace_with_a_link(captured):
    with spanbook.run("outer") as outer, spanbook.run("inner") as inner:
        pass
    assert inner.id != outer.id
    assert by_name(captured)["invoke_agent inner"].links[0].trace_id == outer.id


def test_a_sleeping_host_changes_no_duration_and_is_named(captured):
    with spanbook.run("r"), spanbook.tool("work"):
        captured.clock.advance(1)
        captured.clock._start_ns += 3600 * 10**9
    digest = captured.digest()
    assert digest.duration_ms == pytest.approx(1000, abs=1)
    assert "host slept" in digest.findings[0].hypothesis


def test_the_logging_handler_keeps_templates_but_not_their_arguments(captured):
    logger = logging.Logger("shop")
    logger.addHandler(spanbook.logging_handler())
    private = "my private question"
    with spanbook.run("r") as run:
        logger.warning("retrying %s", private, extra={"question": private})
        logger.error(f"failed on {private}")
    logger.info("started")

    template, formatted, unlinked = captured.logs()
    assert (template.level, template.event, template.trace_id) == ("WARN", "retrying %s", run.id)
    assert formatted.event.startswith("shop at test_recording.py:")
    assert private not in repr([template, formatted])
    assert (unlinked.event, unlinked.trace_id, unlinked.span_id, unlinked.body) == ("started", "", "", None)


def test_each_of_several_exceptions_has_its_stack_on_the_innermost_span_only():
    with capture() as captured, spanbook.run("support"):
        for _ in range(20):
            with suppress(ValueError), spanbook.step("outer"), spanbook.span("inner"):
                raise ValueError
        with suppress(KeyError), spanbook.step("raises its own"):
            with suppress(KeyError), spanbook.span("inner"):
                raise KeyError
            raise KeyError
        with_stack = [span.name for span in captured.spans() if span.events]

    assert sorted(with_stack) == ["inner"] * 21 + ["raises its own"]
