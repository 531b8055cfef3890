"""The read and write tokens of the workspace `default`, their cookies, and the names that the server answers to."""

import hmac
import ipaddress
import os
import re
import secrets
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from spanbook.errors import SpanbookError
from spanbook.files import locked, open_private, sync
from spanbook.interfaces.http.listening import is_behind_proxy
from spanbook.sdk.export.destination import is_loopback
from spanbook.settings import Settings
from spanbook.storage.control.keys import PREFIX

# What needs no escaping in a header, a link or a cookie.
_TOKEN = re.compile(r"[\w.~+/=-]{16,256}", re.ASCII)
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::\d{1,5})?")


class Auth:
    def __init__(self, settings: Settings, host: str) -> None:
        self.is_local = is_loopback(host)
        self._names = {"localhost", host.lower(), *map(_allowed_name, settings.allow_hosts)}
        self.read_token = _token(settings.home, "read", settings.read_token)
        is_open = self.is_local and not is_behind_proxy(settings) and settings.write_token is None
        self.write_token = None if is_open else _token(settings.home, "write", settings.write_token)
        if self.read_token == self.write_token:
            raise SpanbookError("the read and write tokens are the same, so every sender could read; change one")

    def answers_to(self, host: str) -> bool:
        """Whether a Host is known. A web page can point its own name here."""
        name = _name_in(host.lower())
        return name is not None and (name in self._names or _is_address(name))

    def is_writer(self, *tokens: str) -> bool:
        return self.write_token is None or _matches(tokens, self.write_token)

    def is_reader(self, *tokens: str) -> bool:
        return _matches(tokens, self.read_token)


def token_in(authorization: str) -> str:
    """Extract a bearer token, or the password of Basic credentials, which is all that Langfuse's SDK can send."""
    scheme, _, value = authorization.strip().partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).decode().partition(":")[2]
    return value.strip() if scheme.lower() == "bearer" else ""


def cookie_name(request: Request, use: str) -> str:
    """Name a token's cookie. It has the port, or two servers would overwrite each other's cookies.

    The port is the one that the visitor sees, so that servers behind one address share the cookie.
    """
    port = re.search(r":(\d{1,5})$", request.headers.get("host", ""), re.ASCII)
    return "spanbook" + (f"-{port[1]}" if port else "") + ("" if use == "read" else f"-{use}")


def set_token_cookie(response: Response, request: Request, use: str, token: str) -> None:
    """Set a token's cookie. A link from another site may open a page, but may not write."""
    is_secure = request.scope["scheme"] == "https"
    same_site: Literal["lax", "strict"] = "lax" if use == "read" else "strict"
    response.set_cookie(cookie_name(request, use), token, httponly=True, samesite=same_site, secure=is_secure)


def token_path(home: str, use: str) -> str:
    return os.path.join(home, f"{use}-token")


def _matches(given: Iterable[str], token: str) -> bool:
    return any(hmac.compare_digest(each.encode(errors="replace"), token.encode()) for each in given)


def _token(home: str, use: str, configured: str | None) -> str:
    """Return the configured token, or else the store's own, which is kept so that links outlive a restart."""
    token, source = configured, f"the setting `{use}_token`"
    if token is None:
        source = token_path(home, use)
        with locked(source), open(source, "rb+", opener=open_private) as file:
            if not (token := file.read().decode("utf-8-sig", "replace").strip()):
                token = secrets.token_hex(24)
                file.write(token.encode())
                file.flush()
                sync(source)
    if not _TOKEN.fullmatch(token):
        raise SpanbookError(f"{source} must hold 16 to 256 letters, digits or any of . ~ + / = _ -")
    if token.startswith(PREFIX):
        raise SpanbookError(f"{source} holds a key, which only a client needs; unset it for the server")
    return token


def _allowed_name(given: str) -> str:
    name = _name_in(given.lower())
    if name is None:
        raise SpanbookError(f"{given!r} is not a host name; give `allow_hosts` names like spanbook.example.org")
    return name


def _name_in(host: str) -> str | None:
    match = _HOST.fullmatch(host)
    return (match[1] or match[2]) if match else None


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(name) is not None
    return False
