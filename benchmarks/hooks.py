"""CPU that tracing adds to an agent's run on each framework: Spanbook beside OpenInference's instrumentor for it.

    python benchmarks/hooks.py [--runs RUNS] [FRAMEWORK ...]

A run is four model calls to a loopback server, and three tool calls. Four processes take turns at it: one untraced, one
with Spanbook's wire capture alone, one with all of Spanbook, and one with the instrumentor. What is added is the median
difference between runs of the same turn. The instrumentors record model calls too, so the row with wire capture is the
like-for-like one. Spanbook writes its journal, and OpenInference exports through a batch processor to an exporter that
does nothing. The frameworks are installed on the first run.
"""

import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import hook_agents
from harness import CACHE, Row, argument_parser, discarding_provider, installed, print_rows, scratch_home

PROJECT = Path(__file__).resolve().parents[1]
RUNS, WARM_UP = 100, 5
TRACERS = ("none", "wire", "spanbook", "openinference")
# These run no agents or tools of their own.
WIRE_ONLY = ("litellm", "ollama")
CITIES = ("Oslo", "Lima", "Pune")


class Framework(NamedTuple):
    # The module under `openinference.instrumentation`, and its instrumentor's class.
    module: str
    instrumentor: str | None
    # Its packages, unless it shares the environment of tests/frameworks/requirements.txt.
    packages: tuple[str, ...] = ()
    # The tool by which its model answers, if it has one.
    answer_tool: str | None = None


FRAMEWORKS = {
    "agno": Framework("agno", "AgnoInstrumentor"),
    "autogen": Framework("autogen_agentchat", "AutogenAgentChatInstrumentor"),
    "crewai": Framework("crewai", "CrewAIInstrumentor"),
    "dspy": Framework("dspy", "DSPyInstrumentor", answer_tool="submit"),
    "haystack": Framework("haystack", "HaystackInstrumentor"),
    "langgraph": Framework("langchain", "LangChainInstrumentor", ("langgraph", "langchain-openai")),
    "litellm": Framework("litellm", "LiteLLMInstrumentor"),
    "llama_index": Framework("llama_index", "LlamaIndexInstrumentor"),
    "ollama": Framework("ollama", "OllamaInstrumentor"),
    "openai_agents": Framework("openai_agents", "OpenAIAgentsInstrumentor", ("openai-agents",)),
    "pydantic_ai": Framework("pydantic_ai", None, ("pydantic-ai-slim[openai]",)),
    "smolagents": Framework("smolagents", "SmolagentsInstrumentor", answer_tool="final_answer"),
}


def python_for(framework):
    """The frameworks that pin older dependencies share one environment, and the others another."""
    is_pinning = not framework.packages
    alike = [each for each in FRAMEWORKS.values() if (not each.packages) == is_pinning]
    packages = ["msgspec", "platformdirs", "opentelemetry-sdk", *(name for each in alike for name in each.packages)]
    packages += [f"openinference-instrumentation-{each.module.replace('_', '-')}" for each in alike]
    if is_pinning:
        packages += ["openinference-instrumentation-openai", "-r", PROJECT / "tests/frameworks/requirements.txt"]
    return installed(CACHE / ("hooks-pinning" if is_pinning else "hooks"), packages)


def instrument(name):
    """Turn on OpenInference as its manual says, and return a list that gets the name of each span."""
    from opentelemetry.sdk.trace import SpanProcessor

    framework, provider, spans = FRAMEWORKS[name], discarding_provider(), []
    module = import_module(f"openinference.instrumentation.{framework.module}")
    if name == "pydantic_ai":
        from pydantic_ai import Agent, InstrumentationSettings

        provider.add_span_processor(module.OpenInferenceSpanProcessor())
        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    else:
        getattr(module, framework.instrumentor)().instrument(tracer_provider=provider)
    if name == "crewai":  # whose instrumentor leaves the model calls to another
        import_module("openinference.instrumentation.openai").OpenAIInstrumentor().instrument(tracer_provider=provider)
    counter = SpanProcessor()
    counter.on_end = lambda span: spans.append(span.name)
    provider.add_span_processor(counter)
    return spans


def serve_runs(name, tracer):
    """For each line of standard input, run the agent and print the microseconds of CPU that it took."""
    figures, sys.stdout = sys.stdout, sys.stderr
    around, spans = nullcontext, None
    if tracer in ("wire", "spanbook"):
        import spanbook
        from spanbook.sdk.frameworks import catalog

        if tracer == "wire":
            catalog._HOOKS = ()
        spanbook.init("bench")
        around = partial(spanbook.run, "bench")
    run = getattr(hook_agents, name)()
    if tracer == "openinference":
        spans = instrument(name)
    for _ in sys.stdin:
        began = time.process_time()
        with around():
            run()
        print((time.process_time() - began) * 1e6, file=figures, flush=True)
        assert spans is None or len(spans) > len(CITIES), f"the instrumentor recorded only {spans}"


def timed_runs(name, runs):
    """For each turn, the microseconds that the run took under each tracer."""
    # Not at the top, since the frameworks' environments have no pytest.
    sys.path.append(str(PROJECT / "tests"))
    from support.frameworks import OFFLINE
    from support.model_server import ModelServer, Turn

    framework = FRAMEWORKS[name]
    answer = Turn("", [(framework.answer_tool, {"answer": "Sunny"})]) if framework.answer_tool else Turn()
    turns = [*(Turn("", [("weather", {"city": city})]) for city in CITIES), answer]
    with ModelServer() as model, ExitStack() as stack:
        variables = OFFLINE | model.environment() | {"OPENAI_API_BASE": f"{model.url}/v1"}

        def start(tracer):
            environment = stack.enter_context(scratch_home(**variables, PYTHONPATH=str(PROJECT / "src")))
            # The installer has compiled these packages already.
            del environment["PYTHONPYCACHEPREFIX"]
            command = [python_for(framework), os.path.abspath(__file__), name, "--tracer", tracer]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            return stack.enter_context(subprocess.Popen(command, env=environment, cwd=environment["HOME"], **pipes))

        def run_in(process):
            model.script(*turns)
            process.stdin.write(b"\n")
            microseconds = float(process.stdout.readline())
            assert not model.turns, "the agent stopped early"
            return microseconds

        processes = {tracer: start(tracer) for tracer in TRACERS}
        return [{tracer: run_in(each) for tracer, each in processes.items()} for _ in range(WARM_UP + runs)][WARM_UP:]


def added(turns, tracer, base="none"):
    return statistics.median(turn[tracer] - turn[base] for turn in turns)


def rows(names, runs):
    for name in names:
        turns = timed_runs(name, runs)
        peer = added(turns, "openinference"), "OpenInference"
        if name not in WIRE_ONLY:
            yield Row(
                f"CPU added to a run on {name} by its hook, µs", added(turns, "spanbook", "wire"), *peer, share=0.5
            )
        yield Row(f"CPU added to a run on {name}, with wire capture, µs", added(turns, "spanbook"), *peer, share=0.5)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("frameworks", nargs="*", metavar="FRAMEWORK", help=", ".join(FRAMEWORKS))
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--tracer", choices=TRACERS, help="be one of the three processes")
    options = parser.parse_args()
    if options.tracer:
        serve_runs(options.frameworks[0], options.tracer)
    else:
        print_rows(rows(options.frameworks or FRAMEWORKS, options.runs))
