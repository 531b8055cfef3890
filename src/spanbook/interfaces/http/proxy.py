"""Serving behind a reverse proxy: the forwarded host and scheme, and a path prefix.

The rest of the server writes every path from the root. The prefix is taken off here, and put back here.
"""

import re
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from spanbook.interfaces.http.listening import path_prefix, trusted_networks
from spanbook.settings import Settings

_PREFIX_IN_SCOPE = "spanbook.path_prefix"
# Users' text cannot match, because a page escapes its quotes.
_BEFORE_PATH = re.compile(rb'(\s(?:href|src|action|formaction|data-(?:address|watch|panel|[\w-]*url))=")(?=/)')
_COOKIE_PATH = re.compile(r"(; Path=)(?:/(?=;|$))?")


def behind_proxy(app: ASGIApp, settings: Settings) -> ASGIApp:
    if prefix := path_prefix(settings):
        app = _PathPrefix(app, prefix)
    if settings.trusted_proxies:
        app = _Forwarded(app, trusted_networks(settings))
    return app


def base_url(request: Request) -> str:
    """The server's address as the visitor knows it, such as `https://example.org/spanbook`."""
    return f"{request.scope['scheme']}://{request.headers.get('host', '')}{request.scope.get(_PREFIX_IN_SCOPE, '')}"


class _Forwarded:
    """Takes the visitor's address, scheme and host from a trusted proxy. uvicorn does all but the host."""

    def __init__(self, app: Any, networks: list[str]) -> None:
        self._app: Any = ProxyHeadersMiddleware(app, networks)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        peer = scope["client"][0] if scope.get("client") else None
        # The proxy that the visitor met comes first.
        host = Headers(scope=scope).get("x-forwarded-host", "").partition(",")[0].strip()
        if host and peer in self._app.trusted_hosts:
            MutableHeaders(scope=scope)["host"] = host
        await self._app(scope, receive, send)


class _PathPrefix:
    """Serves the application under a prefix. A path without it is answered too, for probes and nearby senders."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app = app
        self._prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix)
        # For a slash at the end, Starlette would redirect to an address without the prefix.
        scope = {**scope, "path": path.rstrip("/") or "/", _PREFIX_IN_SCOPE: self._prefix}

        async def send_with_cookies(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                cookies = headers.getlist("set-cookie")
                del headers["set-cookie"]
                for cookie in cookies:
                    headers.append("set-cookie", _COOKIE_PATH.sub(rf"\g<1>{self._prefix}", cookie))
            await send(message)

        await self._app(scope, receive, prefixing(send_with_cookies, self._prefix))


def prefixing(send: Send, prefix: str, but: tuple[str, ...] = ()) -> Send:
    """Put a prefix on the paths in a redirect or a page, `but` not on those that begin with one of these."""
    page_start: Message | None = None
    spared = tuple(each.encode() for each in but)

    def prefixed(match: re.Match[bytes]) -> bytes:
        return match[0] if match.string.startswith(spared, match.end()) else match[0] + prefix.encode()

    async def send_prefixed(message: Message) -> None:
        nonlocal page_start
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            if (location := headers.get("location", "")).startswith("/") and not location.startswith(but):
                headers["location"] = prefix + location
            if headers.get("content-type", "").startswith("text/html") and "content-disposition" not in headers:
                # Held back until the page's new length is known. A page is sent in one piece.
                page_start = message
                return
        elif page_start is not None:
            message["body"] = _BEFORE_PATH.sub(prefixed, message["body"])
            MutableHeaders(scope=page_start)["content-length"] = str(len(message["body"]))
            await send(page_start)
        await send(message)

    return send_prefixed
