"""Capture aiohttp's requests, with an innermost middleware and a reader that reports each chunk."""

import inspect
from functools import partial, wraps
from typing import Any

from spanbook.sdk import process
from spanbook.sdk.capture.exchange import Exchange
from spanbook.sdk.capture.request import Request
from spanbook.sdk.capture.sending import Sending
from spanbook.sdk.interceptor import sender
from spanbook.sdk.process import if_tracing

# By the id of the reader, which has no room for an attribute.
_exchanges: dict[int, Exchange] = {}


def patch(aiohttp: Any) -> None:
    request = aiohttp.ClientSession._request
    if "middlewares" not in inspect.signature(request).parameters:
        raise NotImplementedError("3.12 or later is needed")
    reader = _reporting_reader(aiohttp)

    @wraps(request)
    async def traced_request(session: Any, *args: Any, **options: Any) -> Any:
        if process.active is not None:
            theirs, plain = options.get("middlewares"), options.get("auto_decompress")
            ours = partial(_send, reader, session.auto_decompress if plain is None else plain)
            options["middlewares"] = (*((session._middlewares or ()) if theirs is None else theirs), ours)
        return await request(session, *args, **options)

    aiohttp.ClientSession._request = traced_request


async def _send(reader: type, decompresses: bool, request: Any, handler: Any) -> Any:
    with Sending(partial(describe, request)) as exchange:
        response = await sender("aiohttp", handler)(request)
    if exchange is not None:
        exchange.respond(response.status, response.headers, compressed=not decompresses)
        _tap(response.content, reader, exchange)
    return response


def describe(request: Any) -> Request:
    url, body = request.url, getattr(request.body, "_value", None)
    at_hand = request.method == "POST" and isinstance(body, bytes)
    return Request(url.host, url.port, url.path, request.headers, body if at_hand else None, request)


@if_tracing
def _tap(content: Any, reader: type, exchange: Exchange) -> None:
    # What came with the headers. An empty body has a reader without a buffer.
    for chunk in getattr(content, "_buffer", ()):
        exchange.feed(chunk)
    if content.is_eof() or content.exception() is not None:
        exchange.end(content.exception())
    else:
        content.__class__ = reader
        _exchanges[id(content)] = exchange


def _reporting_reader(aiohttp: Any) -> type:
    base = aiohttp.StreamReader

    def feed_data(reader: Any, data: bytes, *rest: Any) -> Any:
        if exchange := _exchanges.get(id(reader)):
            exchange.feed(bytes(data))
        return base.feed_data(reader, data, *rest)

    def feed_eof(reader: Any) -> None:
        if exchange := _exchanges.pop(id(reader), None):
            exchange.end()
        base.feed_eof(reader)

    def set_exception(reader: Any, error: BaseException, *rest: Any) -> None:
        exchange = _exchanges.pop(id(reader), None)
        # Exactly this type is how a response tells its reader that the program closed it.
        if exchange and type(error) is aiohttp.ClientConnectionError:
            exchange.close()
        elif exchange:
            exchange.end(error)
        base.set_exception(reader, error, *rest)

    def __del__(reader: Any, forget: Any = _exchanges.pop, identify: Any = id) -> None:
        forget(identify(reader), None)

    methods = {method.__name__: method for method in (feed_data, feed_eof, set_exception, __del__)}
    return type(base.__name__, (base,), {"__slots__": (), "__module__": base.__module__, **methods})
