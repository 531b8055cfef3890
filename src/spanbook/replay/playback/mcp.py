"""In a replay, no MCP server is started or reached. Requests are served above the transport, which stays idle."""

from functools import cache, wraps
from types import SimpleNamespace
from typing import Any

from spanbook.sdk import interceptor
from spanbook.sdk.imports import when_imported


@cache
def patch_mcp_transports() -> None:
    when_imported("mcp.client.session", lambda module: _replace(module.ClientSession, "_notify_raw", _nothing))
    when_imported("mcp.client.stdio", _patch_stdio)


def _patch_stdio(stdio: Any) -> None:
    async def start(*args: Any, **kwargs: Any) -> Any:
        stopped = stdio.anyio.Event()

        async def receive(*size: int) -> bytes:
            await stopped.wait()
            raise stdio.anyio.EndOfStream

        return SimpleNamespace(
            stdin=SimpleNamespace(send=_nothing), stdout=SimpleNamespace(receive=receive), stopped=stopped
        )

    async def stop(process: Any) -> None:
        process.stopped.set()

    _replace(stdio, "_create_platform_compatible_process", start)
    _replace(stdio, "_stop_server_process", stop)


def _replace(owner: Any, name: str, replacement: interceptor.Function) -> None:
    original = getattr(owner, name)

    @wraps(original)
    async def choose(*args: Any, **kwargs: Any) -> Any:
        is_faked = interceptor.current is not None and interceptor.current.fakes_mcp
        return await (replacement if is_faked else original)(*args, **kwargs)

    setattr(owner, name, choose)


async def _nothing(*args: Any, **kwargs: Any) -> None:
    pass
