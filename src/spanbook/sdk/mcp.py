"""MCP tool calls as spans, with the context carried in `params._meta` from client to server."""

import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from spanbook.model import attrs
from spanbook.model.values import as_list, dig
from spanbook.model.w3c import TraceContext
from spanbook.privacy.plain_data import to_plain
from spanbook.sdk import api, context, process
from spanbook.sdk.calls import ToolCall
from spanbook.sdk.process import if_tracing
from spanbook.sdk.spans import Relations, Span, remote_span

# Where OpenTelemetry's SDK is in use, the mcp package overwrites `traceparent` with a span that we may not record.
_OWN_PARENT = "spanbook/traceparent"
# What each client's server has said of its tools, by their names.
_read_only_hints = WeakKeyDictionary[Any, dict[str, Any]]()


def patch_client(session: Any) -> None:
    send = session.ClientSession._request_raw

    @wraps(send)
    async def traced_send(client: Any, data: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if process.active is None:
            return await send(client, data, *args, **kwargs)
        hint = _read_only_hints.get(client, {}).get(str(dig(data, "params", "name")))
        with _tool_span(data.get("method"), data.get("params"), {attrs.READ_ONLY: hint}, None) as span:
            _add_context(data)
            result = await send(client, data, *args, **kwargs)
            _note_result(span, result)
            if data.get("method") == "tools/list":
                _note_hints(client, result)
            return result

    session.ClientSession._request_raw = traced_send


def patch_server(lowlevel: Any) -> None:
    # Every server has this middleware first, unless its author has turned tracing off.
    middleware = lowlevel.OpenTelemetryMiddleware
    handle = middleware.__call__

    @wraps(handle)
    async def traced_handle(self: Any, request: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        # Inside, so that with the OpenTelemetry bridge the library's own span is the tool's.
        return await handle(self, request, lambda request: _serve(request, call_next))

    middleware.__call__ = traced_handle


async def _serve(request: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    if (tracer := process.active) is None:
        return await call_next(request)
    meta = request.meta or {}
    remote = api.extract({"traceparent": meta.get(_OWN_PARENT)}) or api.extract(meta)
    with ExitStack() as stack:
        if request.method != attrs.MCP_TOOL_CALL and remote is not None and not context.current():
            stack.callback(context.variable.reset, context.variable.set(remote_span(tracer, remote)))
        elif request.method == attrs.MCP_TOOL_CALL and not (remote or context.current() or process.launch):
            # The client sent no context, and a tool outside a run would look as if it had lost one.
            stack.enter_context(api.run("mcp"))
        # Nearer than the client's span, of which it is a copy.
        span = stack.enter_context(
            _tool_span(request.method, request.params, {attrs.NEARNESS: attrs.FIRST_HAND}, remote)
        )
        result = await call_next(request)
        _note_result(span, result)
        return result


@contextmanager
def _tool_span(
    method: object, params: Any, extra: dict[str, Any], remote: TraceContext | None
) -> Iterator[Span | None]:
    """Open the span of an MCP tool call. Yields None for any other request."""
    if method != attrs.MCP_TOOL_CALL or not isinstance(params, Mapping):
        yield None
        return
    name, here = params.get("name"), api.current()
    attributes = {attrs.MCP_METHOD: attrs.MCP_TOOL_CALL, attrs.TOOL_ARGUMENTS: params.get("arguments") or {}, **extra}
    record = here._open_record()
    if record and record.kind == "tool" and record.attributes.get(attrs.TOOL_NAME) == name:
        here.set({key: value for key, value in attributes.items() if key not in record.attributes})
        yield here
        return
    attributes |= {attrs.OPERATION: "execute_tool", attrs.TOOL_NAME: name}
    with ToolCall(f"{attrs.MCP_TOOL_CALL} {name}", "tool", attributes, Relations(remote)) as span:
        yield span


@if_tracing
def _add_context(data: dict[str, Any]) -> None:
    if headers := api.inject():
        params = data.get("params") or {}
        meta = params.get("_meta") or {}
        if "opentelemetry.sdk.trace" in sys.modules:
            headers[_OWN_PARENT] = headers["traceparent"]
        if "traceparent" not in meta:
            data["params"] = params | {"_meta": meta | dict(headers)}


@if_tracing
def _note_hints(client: Any, listing: Any) -> None:
    hints = _read_only_hints.setdefault(client, {})
    for tool in as_list(dig(to_plain(listing), "tools")):
        hints[str(dig(tool, "name"))] = dig(tool, "annotations", "readOnlyHint")


@if_tracing
def _note_result(span: Span | None, result: Any) -> None:
    if span is not None and isinstance(plain := to_plain(result), dict):
        failed = bool(plain.get("isError") or plain.get("is_error"))
        span.set({attrs.TOOL_RESULT: plain.get("content"), attrs.TOOL_OK: not failed})
        if failed:
            span.set({attrs.ERROR_TYPE: attrs.MCP_TOOL_ERROR})
