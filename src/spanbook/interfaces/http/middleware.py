"""Checks each request's token and adds security headers. A route needs the read token unless it is named here."""

from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spanbook.features.shared.discovery import operations
from spanbook.interfaces.http.auth import Auth, cookie_name, set_token_cookie, token_in
from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.openapi import path_of
from spanbook.interfaces.http.otlp_http import EXPORT_PATHS, refused
from spanbook.interfaces.web.routes import FORMS_PREFIX, STATIC_PREFIX, refusal_for
from spanbook.version import __version__

HEALTH_PATH = "/healthz"
# It only writes, and reveals nothing, so the write token is enough.
_WRITING = {("POST", path_of(kind)) for kind in operations().values() if kind.writes}

_HEADERS = {
    # By this the SDK knows that it may send spans that are still open.
    "Spanbook-Version": __version__,
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NEEDS_TOKEN = (
    "reading needs the token that `spanbook serve` printed: open its link, or send `Authorization: Bearer TOKEN`"
)


class AuthMiddleware:
    def __init__(self, app: ASGIApp, auth: Auth) -> None:
        self._app = app
        self._auth = auth

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            answer = self._check(request)
        except Refusal as refusal:
            answer = await refusal_for(request, refusal) if refusal.status == 401 else refused(request, refusal)
        await (answer or self._app)(scope, receive, send_with_headers)

    def _check(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        authorization = headers.get("authorization", "")
        self._auth.check_caller(
            headers.get("host", ""), headers.get("origin"), authorization, is_probe=path == HEALTH_PATH
        )
        if path in EXPORT_PATHS or path == HEALTH_PATH or path.startswith(STATIC_PREFIX):
            return None
        bearer, linked = token_in(authorization), request.query_params.get("token", "").strip()
        if self._auth.is_reader(bearer, request.cookies.get(cookie_name(request, "read"), ""), linked):
            is_page = request.method == "GET" and not path.startswith(("/api/", "/metrics"))
            return self._sign_in(request) if is_page and linked else None
        if (request.method, path) in _WRITING and self._auth.write_token and self._auth.is_writer(bearer):
            return None
        if request.method == "POST" and not path.startswith(("/api/", FORMS_PREFIX)):
            raise Refusal(404, "nothing is taken at that path; send OTLP to /v1/traces, /v1/logs or /v1/metrics")
        raise Refusal(401, _NEEDS_TOKEN)

    def _sign_in(self, request: Request) -> Response:
        """Move the token from the address bar to a cookie."""
        query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        # With two slashes at its start, the path would name another host.
        path = quote("/" + request.scope["path"].lstrip("/"))
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        set_token_cookie(response, request, "read", self._auth.read_token)
        return response
