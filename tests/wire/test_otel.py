"""The bridge to OpenTelemetry's SDK. Each program has a process of its own, since the bridge joins global state."""

import signal
import subprocess

import pytest
from support.cli import codes, python_command, run_python
from support.leaks import API_KEY, PROMPT, leaks
from support.wire import traced

PRELUDE = """
    import asyncio, os, spanbook
    from opentelemetry import propagate, trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spanbook.init(strict=True)
    provider, exported = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exported))
    provider.add_span_processor(spanbook.span_processor())
    theirs = provider.get_tracer("shop").start_as_current_span
"""


def parents(cli):
    return dict(cli.rows("SELECT s.name, p.name FROM spans s LEFT JOIN spans p ON p.span_id = s.parent_id"))


def test_each_librarys_spans_nest_in_the_others(cli):
    source = """
    async def branch(name):
        with theirs(name):
            await asyncio.sleep(0)
            with spanbook.span(f"{name} inner"):
                await asyncio.sleep(0)
                with theirs(f"{name} leaf"):
                    pass

    async def main():
        with spanbook.run("r") as run:
            with spanbook.step() as step:
                await asyncio.gather(branch("a"), branch("b"))
                headers = {}
                propagate.inject(headers)
                assert headers == spanbook.inject() and spanbook.current() is step
            with theirs("after"):
                propagate.inject(headers)
                assert headers == spanbook.inject()
        assert not trace.get_current_span().get_span_context().is_valid
        assert {f"{span.context.trace_id:032x}" for span in exported.get_finished_spans()} == {run.id}

    asyncio.run(main())
    """
    assert run_python(PRELUDE + source).stderr == ""
    assert parents(cli) == {
        "invoke_agent r": None, "step 1": "invoke_agent r", "after": "invoke_agent r",
        "a": "step 1", "a inner": "a", "a leaf": "a inner", "b": "step 1", "b inner": "b", "b leaf": "b inner",
    }  # fmt: skip
    assert cli.json("check")["ok"]


def test_foreign_spans_are_translated_and_redacted(cli, home):
    source = f"""
    with theirs("agent", attributes={{"gen_ai.operation.name": "invoke_agent"}}):
        spanbook.current().set(mine="kept")
        with theirs("chat {API_KEY}", attributes={{"gen_ai.request.model": "m", "question": "{PROMPT}"}}) as call:
            call.set_attribute("gen_ai.usage.prompt_tokens", 7)
            call.record_exception(ValueError("{API_KEY}"))
        with spanbook.step():
            trace.get_current_span().set_attribute("question", "{PROMPT}")
    """
    run_python(PRELUDE + source)
    digest = cli.json("digest")
    assert (digest["llm_calls"], digest["tokens"]["uncached_input"], leaks(home, [API_KEY, PROMPT, "kept"])) == (
        1,
        7,
        ["kept"],
    )


@pytest.mark.slow
def test_a_secret_in_any_part_of_a_foreign_span_reaches_no_file_even_when_recording(cli, home, monkeypatch):
    monkeypatch.setenv("SPANBOOK_RECORD", "1")
    source = f"""
    with theirs("agent {API_KEY}", attributes={{"gen_ai.operation.name": "invoke_agent", "a": "{API_KEY}"}}) as agent:
        agent.add_event("{API_KEY}", {{"{API_KEY}": "{API_KEY}"}})
        agent.record_exception(ValueError("{API_KEY}"))
        agent.set_status(trace.StatusCode.ERROR, "{API_KEY}")
    """
    finished = run_python(PRELUDE + source)
    assert (leaks(home), API_KEY in finished.stderr) == ([], False)
    assert (cli.json("digest")["stop_reason"], leaks(home)) == ("error", [])


def test_an_open_span_is_named_after_a_crash(cli):
    source = """
    with spanbook.run("r"), theirs("charge card"):
        os.kill(os.getpid(), 9)
    """
    assert subprocess.run(python_command(PRELUDE + source)).returncode == -signal.SIGKILL
    digest = cli.json("digest")
    assert (codes(digest), "charge card" in digest["findings"][0]["fact"]) == (["abnormal_stop"], True)


@pytest.mark.slow
def test_the_process_run_holds_their_roots_but_for_served_requests(cli):
    source = """
    with theirs("one"), spanbook.tool("search"), theirs("inner"):
        pass
    with theirs("request", kind=trace.SpanKind.SERVER):
        pass
    inner, one, request = exported.get_finished_spans()
    assert inner.context.trace_id == one.context.trace_id != request.context.trace_id
    """
    traced(*python_command(PRELUDE + source))
    found = parents(cli)
    assert (found["one"], found["inner"], found["request"]) == ("invoke_agent python", "execute_tool search", None)
    assert cli.json("check")["ok"]


def test_attach_gives_a_token_that_can_be_reset_without_detach(cli):
    """As OpenInference's instrumentor for LlamaIndex does."""
    source = """
    import contextvars
    from opentelemetry import context

    with spanbook.run("r") as run:
        for _ in range(2):
            outer = provider.get_tracer("shop").start_span("outer")
            attached = trace.set_span_in_context(outer)
            token = context.attach(attached)
            assert type(token) is contextvars.Token and context.get_current() is attached
            with spanbook.span("inside"):
                assert trace.get_current_span().name == "inside"
                inner = context.attach(context.set_value("key", 1))
                inner.var.reset(inner)
                with theirs("leaf"):
                    pass
            token.var.reset(token)
            outer.end()
            assert spanbook.current() is run
        with spanbook.span("ours after"), theirs("theirs after"):
            pass
    assert len(exported.get_finished_spans()) == 5 and not trace.get_current_span().is_recording()
    """
    run_python(PRELUDE + source)
    assert parents(cli) == {
        "invoke_agent r": None,
        "outer": "invoke_agent r",
        "inside": "outer",
        "leaf": "inside",
        "ours after": "invoke_agent r",
        "theirs after": "ours after",
    }


def test_a_span_that_a_generator_leaves_attached_does_not_hide_its_consumers(cli):
    source = """
    @spanbook.span("generator")
    def generate():
        with theirs("inside"):
            yield

    with spanbook.run("r"), theirs("consumer"):
        for _ in generate():
            spanbook.span("between").start().end()
    """
    run_python(PRELUDE + source)
    assert parents(cli)["between"] == "consumer"
