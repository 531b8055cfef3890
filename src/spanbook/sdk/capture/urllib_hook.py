"""Capture `urllib.request`, in the handler that sends each request. Delivery uses `http.client`, beneath it.

Most programs import it without using it, so the rest of capture is loaded by the first request.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

from spanbook.sdk import interceptor, process
from spanbook.sdk.capture.request import PlainHeaders, Request, plain_request


def patch(module: Any) -> None:
    do_open = module.AbstractHTTPHandler.do_open

    @wraps(do_open)
    def traced(handler: Any, http_class: Any, req: Any, **options: Any) -> Any:
        if process.active is None and interceptor.current is None:
            return do_open(handler, http_class, req, **options)
        from spanbook.sdk.capture.sending import Sending

        with (sending := Sending(partial(describe, req))) as exchange:
            req.unredirected_hdrs.update(sending.added)
            try:
                response = interceptor.sender("urllib", do_open)(handler, http_class, req, **options)
            finally:
                for name in sending.added:
                    del req.unredirected_hdrs[name]
        if exchange is not None:
            exchange.respond(response.status, PlainHeaders(response.headers.items()))
            response.__class__ = _reporting(response.__class__)
            response._spanbook_exchange, response._spanbook_is_reading = exchange, False
        return response

    module.AbstractHTTPHandler.do_open = traced


def describe(request: Any) -> Request:
    return plain_request(request.get_method(), request.full_url, request.header_items(), request.data)


@cache
def _reporting(base: Any) -> type:
    """Derive a class of response that reports what is read from it."""

    def close(response: Any) -> None:
        if not response._spanbook_is_reading:
            response._spanbook_exchange.close()
        base.close(response)

    names = ("read", "read1", "readline", "readinto")
    methods = {name: _feeding(getattr(base, name)) for name in names if hasattr(base, name)}
    return type(base.__name__, (base,), {"__module__": base.__module__, "close": close, **methods})


def _feeding(read: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(read)
    def feeding(response: Any, *args: Any, **options: Any) -> Any:
        if response._spanbook_is_reading:  # one way to read is built on another
            return read(response, *args, **options)
        exchange, response._spanbook_is_reading = response._spanbook_exchange, True
        try:
            got = read(response, *args, **options)
        except BaseException as error:
            exchange.end(error)
            raise
        finally:
            response._spanbook_is_reading = False
        if got:
            exchange.feed(memoryview(args[0]).cast("B")[:got].tobytes() if type(got) is int else got)
        if response.isclosed() or getattr(response, "length", None) == 0:
            exchange.end()
        return got

    return feeding
