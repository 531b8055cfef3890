"""LlamaIndex's agents, hand-offs, tools and retrievers, from a span handler on its dispatcher."""

from importlib import import_module
from inspect import BoundArguments
from typing import Any

from spanbook.sdk import context
from spanbook.sdk.frameworks.reporter import FrameworkTool, Reporter
from spanbook.sdk.process import if_tracing


def hook(instrumentation: Any, reporter: Reporter) -> None:
    spans = _Spans(reporter)
    # The base class is a model with fields of its own, so our state stays outside it.
    base = import_module("llama_index_instrumentation.span_handlers").NullSpanHandler
    begin, end = staticmethod(spans.enter), staticmethod(spans.exit)
    handler = type("SpanbookHandler", (base,), {"span_enter": begin, "span_exit": end, "span_drop": end})
    instrumentation.get_dispatcher().add_span_handler(handler())


class _Spans:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        # The name of the agent that is at work in each workflow, by the id of the workflow's span.
        self._agents: dict[str, str] = {}

    @if_tracing
    def enter(self, id_: str, bound_args: BoundArguments, instance: Any, parent_id: str, **details: Any) -> None:
        # The id is `Class.method-uuid`.
        method = id_.partition("-")[0].rpartition(".")[2]
        event: Any = bound_args.arguments.get("ev")
        reporter = self._reporter
        if method == "setup_agent" and hasattr(event, "current_agent_name"):
            self._give_turn(parent_id, event.current_agent_name)
        # Each step of a workflow is a task, which starts outside the agent's span.
        if (agent := reporter.find(parent_id)) is not None and parent_id in self._agents:
            context.variable.set(agent)
        if method == "call_tool" and hasattr(event, "tool_kwargs"):
            reporter.begin(id_, reporter.tool(event.tool_name, event.tool_kwargs, event.tool_id))
        elif method in ("retrieve", "aretrieve") and "str_or_query_bundle" in bound_args.arguments:
            query = bound_args.arguments["str_or_query_bundle"]
            reporter.begin(id_, reporter.retrieval(type(instance).__name__, getattr(query, "query_str", query)))

    @if_tracing
    def exit(self, id_: str, result: Any = None, err: BaseException | None = None, **details: Any) -> None:
        self._agents.pop(id_, None)
        if isinstance(call := self._reporter.find(id_), FrameworkTool) and result is not None:
            output = result.tool_output
            if output.is_error:
                call.result(output.content, ok=False)
                err = output.exception
            else:
                call.returned(output.content)
        self._reporter.end(id_, err)

    def _give_turn(self, workflow: str, name: str) -> None:
        reporter, earlier = self._reporter, self._agents.get(workflow)
        if name == earlier:
            return
        if earlier is not None:
            reporter.handoff(name, reporter.find(workflow))
            reporter.end(workflow)
        self._agents[workflow] = name
        reporter.begin(workflow, reporter.agent(name))
