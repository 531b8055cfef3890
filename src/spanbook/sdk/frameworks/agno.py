"""Agno. Its hooks belong to one agent and change how that runs its tools, so its public methods are traced."""

from collections.abc import AsyncIterator, Iterator
from functools import wraps
from typing import Any

from spanbook.sdk.frameworks.methods import Inside, finish, started, trace_method
from spanbook.sdk.frameworks.reporter import FrameworkTool, Reporter
from spanbook.sdk.process import catch_faults, if_tracing
from spanbook.sdk.spans import Span

_ERROR_EVENTS = ("RunError", "TeamRunError", "WorkflowError")


def hook_agents(library: Any, reporter: Reporter) -> None:
    _trace_runs(library.Agent, reporter)


def hook_teams(library: Any, reporter: Reporter) -> None:
    _trace_runs(library.Team, reporter)


def hook_workflows(library: Any, reporter: Reporter) -> None:
    def begin_step(step: Any, /, *args: Any, **kwargs: Any) -> Span:
        return reporter.step(step.name or "")

    _trace_runs(library.Workflow, reporter)
    for method in ("execute", "execute_stream", "aexecute", "aexecute_stream"):
        trace_method(library.Step, method, begin_step, _note_skipped_step)


def _note_skipped_step(span: Span, step: Any, output: Any) -> None:
    """Fail a step whose exception Agno caught, to go on with the next."""
    if type(output).__name__ == "StepOutput" and not output.success:
        span.fail(str(output.error))


def _trace_runs(agent_type: type, reporter: Reporter) -> None:
    def begin(agent: Any, /, *args: Any, **kwargs: Any) -> Span:
        return reporter.agent(agent.name or type(agent).__name__)

    for method in ("run", "arun", "continue_run", "acontinue_run"):
        trace_method(agent_type, method, begin, _note_error)


def _note_error(span: Span, agent: Any, output: Any) -> None:
    """Fail a run whose exception Agno caught, and gave back as a status or as an event of the stream."""
    # A team's stream also carries its members' events.
    is_own_error = getattr(output, "event", None) in _ERROR_EVENTS and not getattr(output, "parent_run_id", None)
    if is_own_error or getattr(output, "status", None) == "ERROR":
        span.fail(str(getattr(output, "error", None) or output.content))


def hook_knowledge(library: Any, reporter: Reporter) -> None:
    def begin(knowledge: Any, /, query: str, *args: Any, **kwargs: Any) -> Span:
        return reporter.retrieval(knowledge.name or "knowledge", query)

    for method in ("search", "asearch"):
        trace_method(library.Knowledge, method, begin)


def hook_tools(library: Any, reporter: Reporter) -> None:
    # Not `trace_method`, since a generator that is the result comes inside an object.
    function_call = library.FunctionCall
    execute, execute_async = function_call.execute, function_call.aexecute

    @catch_faults
    def begin(request: Any) -> Any:
        return started(reporter.tool(request.function.name, request.arguments or {}, request.call_id))

    @wraps(execute)
    def traced(request: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (call := begin(request)) is None:
            return execute(request, *args, **kwargs)
        with Inside(call):
            outcome = execute(request, *args, **kwargs)
        _finish_tool(call, request, outcome)
        return outcome

    @wraps(execute_async)
    async def traced_async(request: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (call := begin(request)) is None:
            return await execute_async(request, *args, **kwargs)
        with Inside(call):
            outcome = await execute_async(request, *args, **kwargs)
        _finish_tool(call, request, outcome)
        return outcome

    function_call.execute, function_call.aexecute = traced, traced_async


@if_tracing
def _finish_tool(call: FrameworkTool, request: Any, outcome: Any) -> None:
    if outcome.status != "success":
        call.fail(str(outcome.error))
    elif isinstance(outcome.result, Iterator | AsyncIterator):
        # A tool that yields, such as a team's delegation to a member, does its work only when it is read.
        request.result = outcome.result = finish(call, outcome.result, lambda item: None)
        return
    else:
        call.returned(outcome.result)
    call.end()
