"""An HTTP or MCP request as a replay compares it: without its headers, and without what differs in every run."""

import codecs
import re
import sys
from collections.abc import Awaitable, Callable
from functools import cache, wraps
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from spanbook.model.values import as_structure
from spanbook.sdk import interceptor
from spanbook.sdk.capture.request import Request, header_text
from spanbook.sdk.imports import when_imported
from spanbook.sdk.stack import frames, module_of

# Exporters send on a timer of their own, and their answers are no input to the program.
_TELEMETRY = re.compile(
    r"/v1/(traces(/ingest)?|logs|metrics)$"  # OpenTelemetry, OpenAI Agents
    r"|/runs/(batch|multipart)$"  # LangSmith
    r"|^/telemetry/(runs|evals|os)$"  # Agno
    r"|^/i/v1/(analytics|ai)/events$"  # PostHog, to which Haystack reports
)
# Query parameters that are secrets, though the same words as keys elsewhere are not.
_SECRET_PARAMETER = re.compile(r"(?i)key|sig|code|appid|.*signature")
# Credentials, the account's ids, and what is no longer true once a body is decompressed and masked.
_DROPPED_HEADERS = re.compile(
    r"cookie|authenticat|organization|openai-project|content-(encoding|length|md5)|transfer-encoding|crc32|checksum"
)
_SNIFFED_BYTES = 64 * 1024


def describe_http(request: Request, is_model_call: bool) -> tuple[str, int, Callable[[], dict[str, Any]]]:
    """Return a call's name, the size of its unread body, and a function that gives what a replay compares."""
    original: Any = request.original
    url = urlsplit(str(original.url))
    described: dict[str, Any] = {"path": unquote(url.path)}
    if not is_model_call:  # a model's host is left out, so that a gateway can be swapped
        described["host"] = request.host
    if url.query:
        described["query"] = _form(url.query)
    body, content_type = _body(original), header_text(request.headers, "content-type")
    if body and _begins_as_binary(body):
        described["body"] = _binary(body, content_type)
        body = None
    if not body:
        return str(original.method), 0, lambda: described
    return str(original.method), len(body), lambda: described | {"body": _decoded(body, content_type)}


def describe_mcp(method: str, params: Any) -> tuple[str, dict[str, Any]]:
    given = {key: value for key, value in (params or {}).items() if key not in ("_meta", "clientInfo", "capabilities")}
    return f"{method} {given['name']}" if "name" in given else method, given


def kept_headers(headers: Any) -> dict[str, str]:
    """Select the response headers that a recording keeps."""
    return {name.lower(): value for name, value in headers.items() if not _DROPPED_HEADERS.search(name.lower())}


def is_telemetry(request: Request) -> bool:
    original: Any = request.original
    return original.method == "POST" and _TELEMETRY.search(request.path) is not None


def fills_a_cache(request: Request) -> bool:
    """Whether a library is fetching what a replay will not ask for: a vocabulary, or its own latest version."""
    return request.path.endswith((".tiktoken", "/pypi/crewai/json"))


def mcp_transport() -> str | None:
    """Name the module of the MCP transport that is sending, if one is. Its messages are recorded above it."""
    if "mcp.client.session" not in sys.modules:
        return None
    return next((name for name in map(module_of, frames()) if name.startswith("mcp.client.s")), None)


@cache
def patch_mcp() -> None:
    when_imported("mcp.client.session", _patch_session)


def _patch_session(module: Any) -> None:
    # Beneath the program's own middleware. Unlike `_request_raw`, it also sees the handshake.
    run = module.ClientSession._run_middleware

    @wraps(run)
    async def run_intercepted(session: Any, method: str, params: Any, opts: Any, write: Callable[..., Any]) -> Any:
        def send(method: str, params: Any, opts: Any) -> Awaitable[Any]:
            if interceptor.current is None:
                return write(method, params, opts)  # type: ignore[no-any-return]
            return interceptor.current.mcp(method, params, lambda: write(method, params, opts))

        return await run(session, method, params, opts, send)

    module.ClientSession._run_middleware = run_intercepted


def _body(original: Any) -> bytes | None:
    """Return a request's body, or None if it is streamed, since reading would use it up."""
    body = getattr(original, "_content", None) or getattr(original, "body", None)
    body = getattr(body, "_value", body)
    if isinstance(body, str):
        return body.encode(errors="replace")
    return body if isinstance(body, bytes) else None


def _begins_as_binary(body: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(body[:_SNIFFED_BYTES])
    except UnicodeDecodeError:
        return True
    return False


def _boundary(content_type: str) -> bytes:
    """Find a multipart body's boundary, which is random and so is replaced with a fixed word."""
    return found[1].encode() if (found := re.search(r'boundary="?([^";]+)', content_type)) else b"boundary"


def _binary(body: bytes, content_type: str) -> dict[str, int]:
    """Describe a binary body by its size, as it would be with the fixed boundary."""
    boundary = _boundary(content_type)
    excess = len(boundary) - len(b"boundary")
    return {"bytes": len(body) - excess * body.count(boundary) if excess else len(body)}


def _decoded(body: bytes, content_type: str) -> Any:
    try:
        text = body.replace(_boundary(content_type), b"boundary").decode()
    except UnicodeDecodeError:
        return _binary(body, content_type)
    structure = as_structure(text)
    return _form(text) if structure is text and "x-www-form-urlencoded" in content_type else structure


def _form(text: str) -> dict[str, Any]:
    fields = parse_qs(text, keep_blank_values=True).items()
    return {f"{name} (secret)" if _SECRET_PARAMETER.fullmatch(name) else name: values for name, values in fields}
