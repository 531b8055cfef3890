"""Requests to Django, through either of its handlers."""

import sys
from functools import wraps
from typing import Any

from spanbook.sdk.auto_runs import asgi, wsgi
from spanbook.sdk.auto_runs.web_request import current_request


def patch_wsgi(handlers: Any) -> None:
    wsgi.patch_application(handlers.WSGIHandler)


def patch_asgi(handlers: Any) -> None:
    asgi.patch_application(handlers.ASGIHandler)


def patch_routing(base: Any) -> None:
    resolve = base.BaseHandler.resolve_request

    @wraps(resolve)
    def resolve_route(*args: Any, **kwargs: Any) -> Any:
        match = resolve(*args, **kwargs)
        if (request := current_request()) is not None:
            request.route = "/" + str(match.route).removeprefix("^").removesuffix("$")
        return match

    base.BaseHandler.resolve_request = resolve_route


def patch_signals(signals: Any) -> None:
    signals.got_request_exception.connect(_note_error)


def _note_error(**signal: Any) -> None:
    if (request := current_request()) is not None and (error := sys.exception()) is not None:
        request.fail(error)
