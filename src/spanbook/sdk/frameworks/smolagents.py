"""smolagents. Its only callbacks belong to one agent and come after a step, so its public methods are traced."""

from typing import Any

from spanbook.model import attrs
from spanbook.sdk import context
from spanbook.sdk.frameworks.methods import note_result, trace_method
from spanbook.sdk.frameworks.reporter import Reporter, note_step_limit
from spanbook.sdk.spans import Span

# What smolagents calls the running of a code agent's code.
_INTERPRETER = "python_interpreter"


class _Code(Span):
    """A piece of a code agent's code. It is a step around the tools that it calls, or else a tool call itself."""

    # Its exception may have ended the code.
    last_tool: Span | None = None

    def end(self, error: BaseException | None = None) -> None:
        if (record := self._open_record()) is not None:
            tool = self.last_tool and self.last_tool.record
            failed_by_itself = error is not None and not (tool and tool.status == "error")
            worked_alone = tool is None and attrs.TOOL_RESULT in record.attributes
            if failed_by_itself or worked_alone:
                self.kind = record.kind = "tool"
                self.set({attrs.TOOL_NAME: _INTERPRETER, attrs.TOOL_OK: error is None})
        super().end(error)


def hook(library: Any, reporter: Reporter) -> None:
    def begin_run(agent: Any, /, *args: Any, **kwargs: Any) -> Span:
        return reporter.agent(agent.name or type(agent).__name__)

    def begin_tool(tool: Any, /, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Span | None:
        if tool.name == "final_answer":
            return None
        call = reporter.tool(tool.name, dict(zip(tool.inputs, args, strict=False)) | kwargs)
        if isinstance(caller := context.current(), _Code):
            caller.last_tool = call
        return call

    def begin_code(executor: Any, code_action: str) -> Span:
        return reporter.span(_Code, _INTERPRETER, "step", {attrs.TOOL_ARGUMENTS: {"code": code_action}})

    trace_method(library.MultiStepAgent, "run", begin_run, _note_end)
    # To its manager, a managed agent is a tool.
    for callable_type in (library.Tool, library.MultiStepAgent):
        trace_method(callable_type, "__call__", begin_tool, note_result)
    trace_method(library.LocalPythonExecutor, "__call__", begin_code, _note_code_output)


def _note_end(span: Span, agent: Any, result: Any) -> None:
    error = getattr(agent.memory.steps[-1], "error", None)
    if type(error).__name__ == "AgentMaxStepsError":
        note_step_limit(span)


def _note_code_output(span: Span, executor: Any, result: Any) -> None:
    if not result.is_final_answer:
        span.set({attrs.TOOL_RESULT: f"{result.logs}{result.output}"})
