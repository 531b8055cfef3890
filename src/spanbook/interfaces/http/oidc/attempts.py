"""A sign-in that is under way. The browser holds it in a cookie, so any server can finish it."""

from secrets import token_urlsafe
from urllib.parse import quote, unquote

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

CALLBACK_PATH = "/signin/callback"
ATTEMPT_MINUTES = 15
# A browser drops a cookie of more than 4,096 bytes.
_LONGEST_ADDRESS = 3500


class Attempt(Struct):
    state: str
    nonce: str
    verifier: str
    # The page to return to.
    then: str


def new_attempt(then: str) -> Attempt:
    return Attempt(token_urlsafe(24), token_urlsafe(24), token_urlsafe(48), then)


def keep_attempt(response: Response, request: Request, attempt: Attempt) -> None:
    then = quote(attempt.then)
    response.set_cookie(
        _cookie_name(attempt.state),
        f"{attempt.nonce}:{attempt.verifier}:{then if len(then) <= _LONGEST_ADDRESS else ''}",
        max_age=ATTEMPT_MINUTES * 60,
        path=CALLBACK_PATH,
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",
    )


def find_attempt(request: Request) -> Attempt | None:
    """Find the attempt with the callback's state, if this browser began it."""
    state = request.query_params.get("state", "")
    match request.cookies.get(_cookie_name(state), "").split(":"):
        case [nonce, verifier, then] if nonce and verifier:
            return Attempt(state, nonce, verifier, unquote(then))
    return None


def drop_attempt(response: Response, attempt: Attempt) -> None:
    response.delete_cookie(_cookie_name(attempt.state), CALLBACK_PATH)


def _cookie_name(state: str) -> str:
    # One for each attempt, so that two tabs can sign in at once.
    return f"spanbook-signin-{quote(state, safe='')}"
