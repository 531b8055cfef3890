"""The libraries that are traced. Each one's hook is loaded only when the program imports that library."""

from functools import cache, partial
from importlib import import_module
from types import ModuleType

from spanbook.sdk.frameworks.catalog import hook_frameworks
from spanbook.sdk.imports import when_imported

# The library's module, then the module under `spanbook.sdk` and the function that patches it.
_HOOKS = (
    ("httpx2", "capture.httpx_hook", "patch"),
    ("httpx", "capture.httpx_hook", "patch"),
    ("aiohttp", "capture.aiohttp_hook", "patch"),
    ("botocore.httpsession", "capture.botocore_hook", "patch"),
    ("urllib3", "capture.urllib3_hook", "patch"),
    ("urllib.request", "capture.urllib_hook", "patch"),
    ("dspy._vendor.lm15.transports._sync", "capture.lm15_hook", "patch"),
    ("dspy._vendor.lm15.transports._async", "capture.lm15_hook", "patch_async"),
    ("mcp.client.session", "mcp", "patch_client"),
    ("mcp.server.lowlevel.server", "mcp", "patch_server"),
    ("asyncio.events", "loop", "patch"),
)


@cache
def hook_libraries() -> None:
    for library, module, function in _HOOKS:
        when_imported(library, partial(_patch, module, function))
    hook_frameworks()


def _patch(module: str, function: str, library: ModuleType) -> None:
    getattr(import_module(f"spanbook.sdk.{module}"), function)(library)
