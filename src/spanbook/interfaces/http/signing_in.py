"""The routes by which a browser signs in with a key or the read token, and signs out."""

from urllib.parse import quote, unquote, urlencode, urlunsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from spanbook.interfaces.http.access import ANYBODY, RouteWithRole, route_with_role
from spanbook.interfaces.http.callers import Callers, first_workspace, remember
from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.workspace_paths import path_in, split_workspace
from spanbook.interfaces.web.routes import read_form, refusal_for
from spanbook.model.roles import Caller, includes
from spanbook.settings import DEFAULT_WORKSPACE

_FORM_BYTES = 32 * 1024


def sign_in_routes(callers: Callers) -> list[RouteWithRole]:
    async def sign_in(request: Request) -> Response:
        form = await read_form(request, _FORM_BYTES)
        secret, then = form.get("token", "").strip(), form.get("next", "")
        if not may_open_pages(caller := await callers.holder_of(secret)):
            refusal = Refusal(401, "that is no valid key that may read, nor this server's read token")
            return await refusal_for(request, refusal, then=then)
        assert caller is not None
        response = return_to(then, caller)
        remember(response, request, secret)
        return response

    async def sign_out(request: Request) -> Response:
        await callers.sign_out(response := RedirectResponse("/", 303), request)
        return response

    return [
        route_with_role("/signin", sign_in, ANYBODY, "POST"),
        route_with_role("/signout", sign_out, ANYBODY, "POST"),
    ]


def return_to(address: str, caller: Caller) -> Response:
    """Go to the page that was asked for before signing in, if it is of this server and of the caller's workspaces."""
    address, _, anchor = address.partition("#")
    path, _, query = address.partition("?")
    named, rest = split_workspace(unquote(path))
    if named is not None and named not in caller.roles:
        named, rest, query = None, "/", ""
    workspace = named or first_workspace(caller)
    path = local_path(rest) if workspace == DEFAULT_WORKSPACE else path_in(workspace, local_path(rest))
    return RedirectResponse(urlunsplit(("", "", path, query, anchor)), 303)


def may_open_pages(caller: Caller | None) -> bool:
    return caller is not None and any(includes(role, "viewer") for role in caller.roles.values())


def sign_in_by_link(request: Request, secret: str) -> Response:
    """Move the token from the address bar to a cookie."""
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    path = local_path(request.scope["path"])
    response = RedirectResponse(f"{path}?{query}" if query else path, 303)
    remember(response, request, secret)
    return response


def local_path(path: str) -> str:
    # With two slashes at its start, the path would name another host.
    return quote("/" + path.lstrip("/"))
