"""Capture urllib3's requests, and so those of `requests`: each attempt, beneath its retries and redirects.

Many programs import urllib3 and never call a model with it, so the rest of capture is loaded by the first request.
"""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any

from spanbook.sdk import interceptor, process
from spanbook.sdk.capture.request import PlainHeaders, Request, plain_request
from spanbook.sdk.stack import is_called_by

# The attribute of a response that holds its exchange.
_EXCHANGE = "_spanbook_exchange"


def patch(urllib3: Any) -> None:
    pool, response = urllib3.HTTPConnectionPool, urllib3.HTTPResponse
    if not all(hasattr(response, name) for name in ("_raw_read", "_handle_chunk", "_update_chunk_length")):
        raise NotImplementedError("2.0 or later is needed")
    pool._make_request = _traced(pool._make_request)
    urllib3.HTTPSConnectionPool._prepare_proxy = _unless_replaying(urllib3.HTTPSConnectionPool._prepare_proxy)
    # Every way to read a body goes through one of these two, before it is decompressed.
    response._raw_read, response._handle_chunk = _feeding(response._raw_read), _feeding(response._handle_chunk)
    response.read_chunked = _ending(response.read_chunked)
    response.close = _closing(response.close)
    response._update_chunk_length = _unwatched(response._update_chunk_length)


def describe(pool: Any, method: str, url: str, options: dict[str, Any]) -> Request:
    if url.startswith("/"):  # else it is on its way to a proxy, and whole
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        url = f"{pool.scheme}://{host}:{pool.port or ''}{url}"
    return plain_request(method, url, (options.get("headers") or {}).items(), options.get("body"))


def _traced(make_request: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(make_request)
    def traced(pool: Any, connection: Any, method: str, url: str, *rest: Any, **options: Any) -> Any:
        if rest or (process.active is None and interceptor.current is None) or _is_not_ours_to_see(pool, options):
            return make_request(pool, connection, method, url, *rest, **options)
        from spanbook.sdk.capture.sending import Sending

        with (sending := Sending(partial(describe, pool, method, url, options))) as exchange:
            if sending.added:
                options["headers"] = (options.get("headers") or {}).copy()  # it may be the pool's own
                options["headers"].update(sending.added)
            response = interceptor.sender("urllib3", make_request)(pool, connection, method, url, **options)
        if exchange is None:
            return response
        headers = PlainHeaders(response.headers.items())
        if options.get("preload_content", True):
            exchange.respond(response.status, headers, compressed=not options.get("decode_content", True), timed=False)
            exchange.feed(response.data or b"")
            exchange.end()
        else:
            exchange.respond(response.status, headers)
            setattr(response, _EXCHANGE, exchange)
        return response

    return traced


def _is_not_ours_to_see(pool: Any, options: dict[str, Any]) -> bool:
    """Whether botocore's hook has seen this request, or Spanbook itself is asking its ClickHouse."""
    if "clickhouse-connect" in str((options.get("headers") or {}).get("User-Agent")):
        return is_called_by("spanbook.storage")
    return type(pool).__module__.startswith("botocore")


def _unless_replaying(open_tunnel: Callable[..., None]) -> Callable[..., None]:
    return wraps(open_tunnel)(lambda *args: None if interceptor.is_replaying() else open_tunnel(*args))


def _feeding(read: Callable[..., bytes]) -> Callable[..., bytes]:
    is_chunk = read.__name__ == "_handle_chunk"

    @wraps(read)
    def feeding(response: Any, *args: Any, **options: Any) -> bytes:
        if (exchange := getattr(response, _EXCHANGE, None)) is None:
            return read(response, *args, **options)
        try:
            chunk = read(response, *args, **options)
        except BaseException as error:
            if not is_chunk:  # `read_chunked` has yet to give the error its own type
                exchange.end(error)
            raise
        if chunk:
            exchange.feed(chunk)
        if not is_chunk and response.isclosed():
            exchange.end()
        return chunk

    return feeding


def _ending(read_chunked: Callable[..., Iterator[bytes]]) -> Callable[..., Iterator[bytes]]:
    def watched(chunks: Iterator[bytes], exchange: Any) -> Iterator[bytes]:
        try:
            yield from chunks
        except BaseException as error:
            exchange.end(error)
            raise
        exchange.end()

    @wraps(read_chunked)
    def ending(response: Any, *args: Any, **options: Any) -> Iterator[bytes]:
        chunks, exchange = read_chunked(response, *args, **options), getattr(response, _EXCHANGE, None)
        return chunks if exchange is None else watched(chunks, exchange)

    return ending


def _unwatched(method: Callable[[Any], None]) -> Callable[[Any], None]:
    """Wrap a method that closes the response before it raises, which must not pass for the program closing it."""

    @wraps(method)
    def unwatched(response: Any) -> None:
        exchange = vars(response).pop(_EXCHANGE, None)
        try:
            method(response)
        finally:
            setattr(response, _EXCHANGE, exchange)

    return unwatched


def _closing(close: Callable[[Any], None]) -> Callable[[Any], None]:
    @wraps(close)
    def closing(response: Any) -> None:
        if (exchange := getattr(response, _EXCHANGE, None)) is not None:
            exchange.close()
        close(response)

    return closing
