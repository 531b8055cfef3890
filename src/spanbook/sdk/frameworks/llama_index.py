"""LlamaIndex's agents, hand-offs, tools and retrievers, from a span handler on its dispatcher."""

import asyncio
from importlib import import_module
from inspect import BoundArguments
from typing import Any, cast

from spanbook.model import attrs
from spanbook.sdk import context
from spanbook.sdk.frameworks.reporter import FrameworkTool, Reporter, enclosing_record, note_step_limit
from spanbook.sdk.process import if_tracing

_TOOL_METHODS = ("__call__", "call", "acall")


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
        # The ids of the steps that are reading a model's requests for tools.
        self._asking_for_tools: set[str] = set()

    @if_tracing
    def enter(self, id_: str, bound_args: BoundArguments, instance: Any, parent_id: str, **details: Any) -> None:
        # The id is `Class.method-uuid`.
        method = id_.partition("-")[0].rpartition(".")[2]
        arguments, reporter = bound_args.arguments, self._reporter
        event: Any = arguments.get("ev")
        if method == "setup_agent" and hasattr(event, "current_agent_name"):
            self._give_turn(parent_id, event.current_agent_name)
        # Each step of a workflow is a task, which starts outside the agent's span.
        if parent_id in self._agents and (agent := reporter.find(parent_id)):
            context.variable.set(agent)
        if method == "call_tool" and hasattr(event, "tool_kwargs"):
            reporter.begin(id_, reporter.tool(event.tool_name, event.tool_kwargs, event.tool_id))
        elif method == "parse_agent_output" and getattr(event, "tool_calls", None):
            self._asking_for_tools.add(id_)
        elif method in _TOOL_METHODS and _is_tool_called_directly(instance):
            reporter.begin(id_, reporter.tool(instance.metadata.get_name(), _tool_arguments(bound_args)))
        elif method in ("retrieve", "aretrieve") and "str_or_query_bundle" in arguments:
            query = arguments["str_or_query_bundle"]
            reporter.begin(id_, reporter.retrieval(type(instance).__name__, getattr(query, "query_str", query)))

    @if_tracing
    def exit(self, id_: str, result: Any = None, err: BaseException | None = None, **details: Any) -> None:
        self._agents.pop(id_, None)
        if err is None and (call := self._reporter.find_tool(id_)):
            err = _note_output(call, getattr(result, "tool_output", result))
        elif id_ in self._asking_for_tools:
            self._asking_for_tools.remove(id_)
            # A workflow stops in spite of them only when its turns have run out.
            if type(result).__name__ == "StopEvent":
                note_step_limit(context.current())
        self._reporter.end(id_, err)

    def _give_turn(self, workflow: str, name: str) -> None:
        """Begin the span of a workflow's agent, after a hand-off if another was at work."""
        reporter, earlier = self._reporter, self._agents.get(workflow)
        if name == earlier:
            return
        if earlier is not None:
            reporter.handoff(name, reporter.find(workflow))
            reporter.end(workflow)
        self._agents[workflow] = name
        reporter.begin(workflow, reporter.agent(name))


def _is_tool_called_directly(instance: Any) -> bool:
    """Whether this is a tool that has no span yet, as when a step of the program's own workflow calls it."""
    if not hasattr(getattr(instance, "metadata", None), "get_name"):
        return False
    around = enclosing_record()
    return around is None or around.attributes.get(attrs.TOOL_NAME) != instance.metadata.get_name()


def _tool_arguments(bound_args: BoundArguments) -> dict[str, Any]:
    return {**bound_args.kwargs, "args": bound_args.args} if bound_args.args else bound_args.kwargs


def _note_output(call: FrameworkTool, output: Any) -> BaseException | None:
    """Note a tool's output, and return the exception that LlamaIndex caught in the tool, if any."""
    if output is None:
        # A step gives nothing if it was cancelled, or else if it waits for an event, such as a person's answer.
        if (task := asyncio.current_task()) and not task.cancelling():
            call.pause()
    elif output.is_error:
        call.result(output.content, ok=False)
        return cast(BaseException | None, output.exception)
    else:
        call.returned(output.content)
    return None
