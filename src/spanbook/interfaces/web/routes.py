"""The pages' routes. The pages themselves load at the first request, so that a mere collector never pays for them."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import tzinfo
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from spanbook.errors import SpanbookError
from spanbook.features.shared.discovery import forms, pages
from spanbook.features.shared.time_zones import parse_zone
from spanbook.interfaces.http.auth import Auth, cookie_name, set_token_cookie
from spanbook.interfaces.http.bodies import at_most, read_body
from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.otlp_http import refused
from spanbook.interfaces.http.proxy import base_url
from spanbook.interfaces.http.reader import Reader, parameters, refusing
from spanbook.model.values import storable

if TYPE_CHECKING:
    from spanbook.features.shared.page import Page, PageRequest, PageRoute

FORMS_PREFIX = "/forms/"
STATIC_PREFIX = "/static/"

_POLICY = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
}
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Room for a case of a data set, whose input may be a whole prompt.
_FORM_BYTES = 8 * 1024 * 1024
# Each parameter of an address with a mistake in it is tried, up to this many.
_MOST_PARAMETERS = 20

_Mistakes = list[tuple[str, str, str]]


def page_app(reader: Reader, auth: Auth) -> ASGIApp:
    """Serve the features' pages, for any request that no other route takes."""

    def route(page: "PageRoute") -> Route:
        from spanbook.features.shared.page import Download, Redirect

        async def show(request: Request) -> Response:
            try:
                return await respond(request, [])
            except Refusal as refusal:
                return await _despite_mistakes(request, refusal, respond)

        async def respond(request: Request, mistakes: _Mistakes) -> Response:
            given = parameters(request, page.operation, (*page.extras, "tz"), [each[:2] for each in mistakes])
            in_query = [(name, text) for name, text in given if text and name not in request.path_params]
            page_request = _page_request(request, in_query)
            page_request.subject = storable(request.path_params.get("run", ""))
            page_request.mistakes = mistakes
            page_request.has_write_token = auth.write_token is not None
            page_request.needs_write_token = not auth.is_writer(request.cookies.get(cookie_name(request, "write"), ""))
            answer, is_current = await reader.read(lambda snapshot: page.show(snapshot, page_request, reader.settings))
            if answer is None:
                return Response(status_code=204)
            if isinstance(answer, Redirect):
                return RedirectResponse(answer.url, 303)
            if isinstance(answer, Download):
                name = re.sub(r"[^\w.-]", "_", answer.name, flags=re.ASCII)
                headers = {"Content-Disposition": f'attachment; filename="{name}"'}
                return Response(answer.text, headers=headers, media_type=answer.media_type)
            return await _html(answer, page_request, is_behind=not is_current)

        return Route(page.path, show)

    @cache
    def router() -> Router:
        return Router([route(page) for page in pages().values()])

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Loaded in a thread, because the event loop is taking spans meanwhile.
        await (await asyncio.to_thread(router))(scope, receive, send)

    return app


def page_routes(reader: Reader, auth: Auth) -> list[Route]:
    """Make the routes that the pages rely on: their forms and their static files."""

    def check_writer(request: Request, form: dict[str, str]) -> None:
        if not auth.is_writer(
            form.get("write_token", "").strip(), request.cookies.get(cookie_name(request, "write"), "")
        ):
            raise Refusal(403, "this change needs the server's write token; go back and enter it")

    def remembering_token(response: Response, request: Request, form: dict[str, str]) -> Response:
        if form.get("write_token", "").strip() and auth.write_token:
            set_token_cookie(response, request, "write", auth.write_token)
        return response

    async def save(request: Request) -> Response:
        from spanbook.features.shared.page import Redirect

        if (kind := (await asyncio.to_thread(forms)).get(request.path_params["name"])) is None:
            raise Refusal(404, "not found")
        form = await _form(request)
        check_writer(request, form)
        answer = await reader.write(lambda store: kind.save(store, form))
        if isinstance(answer, Redirect):
            return remembering_token(RedirectResponse(answer.url, 303), request, form)
        return remembering_token(await _html(answer, _page_request(request, [])), request, form)

    return [
        Route(FORMS_PREFIX + "{name}", save, methods=["POST"]),
        Route(STATIC_PREFIX + "{edition}/{name}", _static),
    ]


async def refusal_for(request: Request, refusal: Refusal) -> Response:
    """Refuse with a page if a browser is going to one, and otherwise with the usual error."""
    if "text/html" not in request.headers.get("accept", "") or request.scope["path"].startswith(("/api/", "/v1/")):
        return refused(request, refusal)
    from spanbook.features.shared.page import Page

    values = {"status": refusal.status, "message": str(refusal), "gave_token": "token" in request.query_params}
    # A form replaces the address's query, so the one that signs in must send it again.
    values["asked"] = [(name, text) for name, text in request.query_params.multi_items() if name != "token"]
    return await _html(Page("problem.html", values, refusal.status), _page_request(request, []))


async def _despite_mistakes(
    request: Request, refusal: Refusal, respond: Callable[[Request, _Mistakes], Awaitable[Response]]
) -> Response:
    """Show a browser the page without its wrong parameters, and say so. One is wrong if its absence ends a refusal."""
    untried = [pair for pair in request.query_params.multi_items() if pair[1]]
    is_for_browser = "text/html" in request.headers.get("accept", "") and len(untried) <= _MOST_PARAMETERS
    mistakes: _Mistakes = []
    latest = refusal
    while is_for_browser and latest.status in (400, 404):
        cause = str(latest)
        for name, text in sorted(untried, key=lambda pair: (repr(pair[1]) not in cause, pair[0] not in cause)):
            try:
                response = await respond(request, [*mistakes, (name, text, cause)])
            except Refusal as other:
                if str(other) != cause:
                    latest = other
                    break
            else:
                # A redirect or a file has no place to say what was left out.
                if response.status_code != 200 or "content-disposition" in response.headers:
                    raise refusal
                response.status_code = refusal.status
                return response
        else:
            break
        untried.remove((name, text))
        mistakes.append((name, text, cause))
    raise refusal


async def _html(page: "Page", page_request: "PageRequest", *, is_behind: bool = False) -> Response:
    def rendered() -> str:
        from spanbook.features.shared.rendering import render

        return render(page, page_request, is_behind=is_behind)

    return HTMLResponse(await asyncio.to_thread(rendered), page.status, _POLICY)


async def _static(request: Request) -> Response:
    from spanbook.features.shared.assets import files

    name = request.path_params["name"]
    if name not in files():
        raise Refusal(404, "not found")
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(files()[name], headers=headers, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


def _page_request(request: Request, given: list[tuple[str, str]]) -> "PageRequest":
    from spanbook.features.shared.page import PageRequest

    theme = request.cookies.get("spanbook-theme")
    return PageRequest(
        zone=_zone(dict(given).get("tz"), request.cookies.get("spanbook-zone", "")),
        path=request.scope["path"],
        given=given,
        origin=base_url(request),
        theme=theme if theme in ("light", "dark") else None,
    )


def _zone(asked: str | None, cookie: str) -> tzinfo | None:
    """Find the viewer's zone. The cookie has its name, and then its offset in case the name is unknown here."""
    if asked:
        with refusing(400):
            return parse_zone(asked)
    for name in unquote(cookie).split():
        with suppress(SpanbookError):
            return parse_zone(name)
    return None


async def _form(request: Request) -> dict[str, str]:
    body = await read_body(
        request, at_most(_FORM_BYTES, f"a form may have {_FORM_BYTES // 1024:,} KiB; shorten its text")
    )
    return {name: storable(text) for name, text in parse_qsl(body.decode(errors="replace"), keep_blank_values=True)}
