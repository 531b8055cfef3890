"""OTLP over HTTP. It uses `http.client`, which no tracer instruments, so sending makes no spans to send."""

import gzip
import ssl
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPConnection, HTTPException, HTTPResponse

import msgspec

from spanbook.model.values import as_count
from spanbook.sdk.export.destination import Target
from spanbook.sdk.export.reply import KEEPS_HEADER, RESPONSE_BYTES, SPANBOOK_HEADER, Reply, rejected_in
from spanbook.sdk.export.route import Route
from spanbook.version import __version__

_RETRYABLE = (429, 502, 503, 504)
_WRONG_CREDENTIALS = (401, 403, 407)
_WRONG_PATH = (404, 405)


class _JsonResponse(msgspec.Struct, rename="camel"):
    partial_success: dict[str, object] = {}


class HttpTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._is_json = target.protocol == "http/json"
        self._headers = {
            "user-agent": f"spanbook/{__version__}",
            **target.headers,
            "content-type": "application/json" if self._is_json else "application/x-protobuf",
            **({"content-encoding": "gzip"} if target.gzip else {}),
        }
        self._path, self._route = target.path, Route(target)
        if (proxy := self._route.proxy) is not None and not target.secure:
            self._path, self._headers = f"http://{target.address}{target.path}", self._headers | proxy.headers
        # It only speaks HTTP, over the connection that it is given. It never opens one.
        self._http = HTTPConnection(target.host, target.port)
        self._http.auto_open, self._http.default_port = 0, 443 if target.secure else 80

    def send(self, body: bytes) -> Reply:
        was_open = self._http.sock is not None
        try:
            return self._exchange(gzip.compress(body, 1) if self._target.gzip else body)
        except Exception as error:
            self._http.close()
            if not isinstance(error, (OSError, HTTPException, UnicodeError)):
                raise
            if was_open and isinstance(error, (ConnectionError, ssl.SSLEOFError)):
                return self.send(body)  # the server had closed the idle connection
            return Reply("retry", getattr(error, "strerror", None) or type(error).__name__)

    def _exchange(self, body: bytes) -> Reply:
        connection = self._http
        if connection.sock is None:
            connection.sock = self._route.connect()
        # A server may answer and hang up before it has read a body that is too large.
        with suppress(ConnectionError, ssl.SSLEOFError):
            connection.request("POST", self._path, body, self._headers)
        with connection.getresponse() as response:
            data = response.read(RESPONSE_BYTES)
        if response.status >= 300 or len(data) == RESPONSE_BYTES:
            connection.close()
        return self._reply(response, data)

    def _reply(self, response: HTTPResponse, data: bytes) -> Reply:
        status, reason = response.status, f"HTTP {response.status}"
        if status < 300:
            rejected = _rejected_in_json(data) if self._is_json else rejected_in(data)
            is_spanbook, keeps = SPANBOOK_HEADER in response.headers, response.headers.get(KEEPS_HEADER)
            return Reply("accepted", rejected=rejected, is_spanbook=is_spanbook, keeps=keeps)
        if status in _RETRYABLE:
            return Reply("retry", reason, pause=retry_after_seconds(response.headers.get("retry-after", "").strip()))
        if status == 413:
            return Reply("too_large", reason)
        # Many back ends take traces only, and their missing path for logs must not hold the traces up.
        if status < 400 or status in _WRONG_CREDENTIALS or (status in _WRONG_PATH and self._target.signal != "logs"):
            return Reply("misdirected", reason)
        return Reply("refused", reason)


def _rejected_in_json(data: bytes) -> int:
    try:
        partial = msgspec.json.decode(data, type=_JsonResponse).partial_success
    except ValueError:
        return 0
    return sum(max(0, as_count(count) or 0) for name, count in partial.items() if name.startswith("rejected"))


def retry_after_seconds(retry_after: str) -> float | None:
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return mktime_tz(date) - time.time()
    return None
