"""smolagents. Its only callbacks belong to one agent and come after a step, so its public methods are traced."""

from typing import Any
from weakref import WeakKeyDictionary

from spanbook.model import attrs
from spanbook.sdk import context
from spanbook.sdk.frameworks.methods import trace_method
from spanbook.sdk.frameworks.reporter import Reporter
from spanbook.sdk.span_state import SpanState
from spanbook.sdk.spans import Span

# What smolagents calls the running of a code agent's code.
_INTERPRETER = "python_interpreter"


class _Code(Span):
    """A piece of a code agent's code. It is a step around the tools that it calls, or else a tool call itself."""

    def end(self, error: BaseException | None = None) -> None:
        if (record := self._open_record()) is not None:
            tools = _tools_called.pop(self, [])
            tool_failed = any(tool.record and tool.record.status == "error" for tool in tools)
            if (error is not None and not tool_failed) or (not tools and attrs.TOOL_RESULT in record.attributes):
                self.kind = record.kind = "tool"
                self.set({attrs.TOOL_NAME: _INTERPRETER, attrs.TOOL_OK: error is None})
        super().end(error)


_tools_called: WeakKeyDictionary[SpanState, list[Span]] = WeakKeyDictionary()


def hook(library: Any, reporter: Reporter) -> None:
    def begin_run(agent: Any, /, *args: Any, **kwargs: Any) -> Span:
        return reporter.agent(agent.name or type(agent).__name__)

    def begin_tool(tool: Any, /, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Span | None:
        if tool.name == "final_answer":
            return None
        call = reporter.tool(tool.name, dict(zip(tool.inputs, args, strict=False)) | kwargs)
        if isinstance(caller := context.current(), _Code):
            _tools_called.setdefault(caller, []).append(call)
        return call

    def begin_code(executor: Any, code_action: str) -> Span:
        return reporter.span(_Code, _INTERPRETER, "step", {attrs.TOOL_ARGUMENTS: {"code": code_action}})

    trace_method(library.MultiStepAgent, "run", begin_run, _note_step_limit)
    # To its manager, a managed agent is a tool.
    for callable_type in (library.Tool, library.MultiStepAgent):
        trace_method(callable_type, "__call__", begin_tool, lambda call, tool, result: call.returned(result))
    trace_method(library.LocalPythonExecutor, "__call__", begin_code, _note_code_output)


def _note_step_limit(span: Span, agent: Any, result: Any) -> None:
    error = getattr(agent.memory.steps[-1], "error", None)
    if type(error).__name__ == "AgentMaxStepsError":
        span.set({attrs.STOP_REASON: "max_steps"})


def _note_code_output(span: Span, executor: Any, result: Any) -> None:
    if not result.is_final_answer:
        span.set({attrs.TOOL_RESULT: f"{result.logs}{result.output}"})
