"""Keep other sites' pages out, except those that a feedback key lists. Feedback also has a rate."""

from starlette.requests import Request
from starlette.responses import Response

from spanbook.interfaces.http.auth import token_in
from spanbook.interfaces.http.callers import INVALID_KEY, Callers
from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.oidc.attempts import CALLBACK_PATH
from spanbook.interfaces.http.rates import RateLimit
from spanbook.model.roles import Caller
from spanbook.storage.control.keys import PREFIX

FEEDBACK_PATH = "/api/score"
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "600",
}


class Origins:
    def __init__(self, callers: Callers) -> None:
        self._keys = callers.keys
        self._rates: dict[tuple[object, ...], RateLimit] = {}

    async def admit(self, request: Request, added: dict[str, str]) -> Response | None:
        """Refuse a request from another site, or else add the headers that it needs. Returns a preflight's answer."""
        origin = request.headers.get("origin", "").lower()
        if "origin" not in request.headers or origin.partition("://")[2] == request.headers.get("host", "").lower():
            return None
        # A browser comes here from the provider's site, and `state` shows that it set out from ours.
        if request.scope["path"] == CALLBACK_PATH:
            return None
        if request.scope["path"] == FEEDBACK_PATH:
            if await self._keys.lists_origin(origin):
                added |= {"Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": "Retry-After"}
                if request.method == "OPTIONS":
                    return Response(status_code=204, headers=_PREFLIGHT)
            if (secret := token_in(request.headers.get("authorization", ""))).startswith(PREFIX):
                if (caller := await self._keys.holder_of(secret)) is None:
                    raise Refusal(401, INVALID_KEY)
                if origin in caller.origins:
                    return None
        raise Refusal(403, "requests from another origin are refused, unless a feedback key lists that origin")

    def limit_feedback(self, request: Request, caller: Caller) -> None:
        if caller.origins and request.headers.get("origin", "").lower() not in caller.origins:
            raise Refusal(403, "this key takes feedback only from the origins that it lists")
        if not caller.rate:
            return
        limit = self._rates.setdefault((*caller.roles, caller.name, caller.rate), RateLimit(caller.rate, 60))
        limit.check(f"this key may give {caller.rate:,} scores a minute")
        limit.spend(1)
