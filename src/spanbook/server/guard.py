"""What every HTTP request passes first. A route needs the read token unless it is named here."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spanbook.server.access import Access, token_in
from spanbook.server.limits import Refusal
from spanbook.server.otlp_http import EXPORT_PATHS, refused
from spanbook.version import __version__

HEALTH_PATH = "/healthz"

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


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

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
            answer = refused(request, refusal)
        await (answer or self._app)(scope, receive, send_with_headers)

    def _check(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        authorization = headers.get("authorization", "")
        self._access.check_caller(
            headers.get("host", ""), headers.get("origin"), authorization, is_probe=path == HEALTH_PATH
        )
        if path in EXPORT_PATHS or path == HEALTH_PATH:
            return None
        # Cookies ignore ports, so without one in the name two servers would overwrite each other's.
        cookie, linked = f"spanbook-{request.scope['server'][1]}", request.query_params.get("token", "")
        if self._access.is_reader(token_in(authorization), request.cookies.get(cookie, ""), linked):
            return self._sign_in(request, cookie) if path == "/" and linked else None
        if request.method == "POST" and not path.startswith("/api/"):
            raise Refusal(404, "nothing is taken at that path; send OTLP to /v1/traces, /v1/logs or /v1/metrics")
        raise Refusal(401, _NEEDS_TOKEN)

    def _sign_in(self, request: Request, cookie: str) -> Response:
        """Move the token from the address bar to a cookie."""
        response = RedirectResponse("/", 303)
        is_secure = request.scope["scheme"] == "https"
        response.set_cookie(cookie, self._access.read_token, httponly=True, samesite="lax", secure=is_secure)
        return response
