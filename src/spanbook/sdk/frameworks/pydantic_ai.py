"""Pydantic AI's agents and tools, from a capability that every agent is given."""

from collections.abc import Awaitable, Callable
from functools import wraps
from importlib import import_module
from typing import Any

from spanbook.sdk.frameworks.reporter import FrameworkTool, Reporter
from spanbook.sdk.process import catch_faults
from spanbook.sdk.spans import Span

Handler = Callable[..., Awaitable[Any]]


def hook(library: Any, reporter: Reporter) -> None:
    # Its own instrumentation needs OpenTelemetry's SDK, and has one setting, which belongs to the program.
    base = import_module("pydantic_ai.capabilities").AbstractCapability
    capability = type("Spanbook", (_Wrappers, base), {"reporter": reporter})
    create = library.Agent.__init__

    @wraps(create)
    def create_with_capability(self: Any, *args: Any, capabilities: Any = None, **options: Any) -> None:
        create(self, *args, capabilities=[*(capabilities or ()), capability()], **options)

    library.Agent.__init__ = create_with_capability


class _Wrappers:
    reporter: Reporter

    async def wrap_run(self, ctx: Any, *, handler: Handler, **details: Any) -> Any:
        return await self._within(self._agent(ctx), handler)

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, args: Any, handler: Handler, **details: Any) -> Any:
        return await self._within(self._tool(call), handler, args)

    @catch_faults
    def _agent(self, ctx: Any) -> Span:
        return self.reporter.agent(ctx.agent.name or "agent")

    @catch_faults
    def _tool(self, call: Any) -> Span:
        return self.reporter.tool(call.tool_name, call.args_as_dict(), call.tool_call_id)

    async def _within(self, span: Span | None, handler: Handler, *args: Any) -> Any:
        if span is None:
            return await handler(*args)
        # Not a `with` block: the context is copied to the caller's task, where the span must not stay current.
        self.reporter.begin(span, span)
        try:
            result = await handler(*args)
        except BaseException as error:
            self.reporter.end(span, error)
            raise
        if isinstance(span, FrameworkTool):
            span.returned(result)
        self.reporter.end(span)
        return result
