"""Send a changed request through each HTTP library. The program's own request, which it may retry, stays as it is."""

import sys
from copy import copy
from typing import Any

from spanbook.replay.playback.live.rewriting import Rewrite
from spanbook.sdk.interceptor import Function


def rewriting_sender(library: str, send: Function, rewrite: Rewrite) -> Function:
    """Wrap a library's function for sending, so that it sends the changed request."""
    body = rewrite.body

    def headers_of(pairs: Any) -> list[tuple[str, str]]:
        others = [(name, value) for name, value in pairs if name.lower() != "content-length"]
        return [*others, ("Content-Length", str(len(body)))]

    def httpx(transport: Any, request: Any) -> Any:
        url, headers = rewrite.url(str(request.url)), headers_of(request.headers.multi_items())
        kind = type(request).__mro__[-2]  # the program may have a class of its own
        return send(transport, kind(request.method, url, headers=headers, content=body, extensions=request.extensions))

    async def aiohttp(request: Any) -> Any:
        # Each attempt has a request of its own.
        request.url = sys.modules["yarl"].URL(rewrite.url(str(request.url)), encoded=True)
        await request.update_body(body)
        return await send(request)

    def botocore(session: Any, request: Any) -> Any:
        changed = copy(request)
        changed.url, changed.body = rewrite.url(request.url), body
        changed.headers = type(request.headers)(headers_of(request.headers.items()))
        return send(session, changed)

    def urllib3(pool: Any, connection: Any, method: str, url: str, **options: Any) -> Any:
        headers = dict(headers_of((options.get("headers") or {}).items()))
        return send(pool, connection, method, rewrite.url(url), **options | {"body": body, "headers": headers})

    def urllib(handler: Any, http_class: Any, request: Any, **options: Any) -> Any:
        changed = copy(request)
        changed.headers, changed.unredirected_hdrs = {}, {}
        changed.selector, changed.data = rewrite.url(request.selector), body
        changed.headers = dict(headers_of(request.header_items()))
        return send(handler, http_class, changed, **options)

    def lm15(transport: Any, request: Any) -> Any:
        changed = copy(request)
        changed.url, changed.body, changed.headers = rewrite.url(request.url), body, headers_of(request.headers)
        return send(transport, changed)

    senders: dict[str, Function] = {
        "httpx": httpx,
        "aiohttp": aiohttp,
        "botocore": botocore,
        "urllib3": urllib3,
        "urllib": urllib,
        "lm15": lm15,
    }
    return senders[library.removeprefix("async ")]
