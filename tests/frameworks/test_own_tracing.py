"""A program's own OpenTelemetry set-up is left alone, and versions that are not known do no harm."""

import sys
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support.frameworks import command_for
from support.leaks import stored_text
from support.model_server import ModelServer, Turn
from support.replaying import record, replay
from support.wire import traced

pytestmark = pytest.mark.slow

EXPORTING = """
    import os, requests
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider, export
    from pydantic_ai import Agent
    trace.set_tracer_provider(provider := TracerProvider())
    exporter = OTLPSpanExporter(os.environ["COLLECTOR"] + "/v1/traces", session=requests.Session())
    provider.add_span_processor(export.{processor}(exporter))
    Agent.instrument_all()
    print(Agent("openai:gpt-4.1", name="forecaster").run_sync("Hello").output)
    provider.force_flush()
"""


@pytest.mark.parametrize("processor", ["SimpleSpanProcessor", "BatchSpanProcessor"])
def test_the_programs_exporter_is_no_call_no_input_and_no_divergence(processor, cli, home, monkeypatch):
    command = command_for("Pydantic AI", EXPORTING.format(processor=processor))
    with ModelServer() as collector:
        collector.script(*[Turn(chunks=[])] * 2)
        monkeypatch.setenv("COLLECTOR", collector.url)
        output = record(command)
        requests = [ExportTraceServiceRequest.FromString(each.body) for each in collector.received]
        replayed = replay(cli, command)
        assert len(collector.received) == len(requests)
    spans = [span for each in requests for scope in each.resource_spans[0].scope_spans for span in scope.spans]
    assert [span.parent_span_id for span in spans] == [spans[1].span_id, b""]
    assert (cli.json("digest")["llm_calls"], replayed.result["calls_recorded"], replayed.output) == (1, 1, output)
    assert "/v1/traces" not in stored_text(home)


def imitate_openai_agents(spans_module):
    """Write a package in the framework's place, which is first on the program's path."""
    Path("agents/tracing").mkdir(parents=True)
    Path("agents/__init__.py").touch()
    Path("agents/tracing/spans.py").write_text(spans_module)
    Path("openai_agents-99.0.dist-info").mkdir()
    Path("openai_agents-99.0.dist-info/METADATA").write_text("Name: openai-agents\nVersion: 99.0\n")


def test_a_version_without_the_callbacks_runs_and_is_named():
    imitate_openai_agents("")
    finished = traced(sys.executable, "-c", "import agents.tracing.spans; print('ran')")
    assert finished.stdout == "ran\n"
    assert "cannot trace this version of agents.tracing.spans" in finished.stderr


def test_a_new_major_version_has_unknown_outcomes_and_its_surprises_stay_out_of_the_program(cli):
    imitate_openai_agents(
        "class SpanImpl: start = finish = set_error = id\nclass NoOpSpan: start = finish = set_error = id"
    )
    source = """if True:
        from types import SimpleNamespace
        from agents.tracing.spans import SpanImpl
        span = SpanImpl()
        span.start()
        span.span_data = SimpleNamespace(type="function", name="weather", input="{}", output="Sunny")
        span.start(), span.finish()
    """
    assert "AttributeError" in traced(sys.executable, "-c", source).stderr
    digest = cli.json("digest")
    assert (digest["tool_calls"], digest["tool_unknown"]) == (1, 1)
