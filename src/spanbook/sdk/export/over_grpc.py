"""OTLP over gRPC, spoken with `h2`.

Not with grpcio: its threads and descriptors survive neither a fork nor a program that closes descriptors.
"""

import gzip
import ssl
import time
import zlib
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from google.protobuf.any_pb2 import Any as Detail
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error

from spanbook.sdk.export.connection import Connection, TlsConnection
from spanbook.sdk.export.destination import Target
from spanbook.sdk.export.reply import KEEPS_HEADER, RESPONSE_BYTES, SPANBOOK_HEADER, Reply, rejected_in
from spanbook.sdk.export.route import Route
from spanbook.version import __version__

_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
    "content": "spanbook.v1.ContentService",
}
_NAMES = (
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
    "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED",
    "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
)  # fmt: skip
_CODES = {str(number): name for number, name in enumerate(_NAMES)}
# For the answer of a gateway, which has no gRPC status.
_CODES_OF_HTTP = {"401": "UNAUTHENTICATED", "403": "PERMISSION_DENIED", "413": "RESOURCE_EXHAUSTED"}
_CODES_OF_HTTP |= {"404": "UNIMPLEMENTED"} | dict.fromkeys(("429", "502", "503", "504"), "UNAVAILABLE")
_RETRYABLE = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_WRONG_CREDENTIALS = ("UNAUTHENTICATED", "PERMISSION_DENIED")
_READ_BYTES = 64 * 1024


class GrpcTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._route = Route(target)
        self._channel: _Channel | None = None
        self._headers = {
            ":method": "POST",
            ":scheme": "https" if target.secure else "http",
            ":path": f"/{_SERVICES[target.signal]}/Export",
            ":authority": target.headers.get("host", target.address),
            "user-agent": f"spanbook/{__version__}",
            **{name: value for name, value in target.headers.items() if name != "host"},
            "te": "trailers",
            "content-type": "application/grpc",
            # It may have eight digits at most.
            "grpc-timeout": f"{min(max(1, round(target.timeout * 1000)), 10**8 - 1)}m",
            **({"grpc-encoding": "gzip"} if target.gzip else {}),
        }

    def send(self, body: bytes) -> Reply:
        target = self._target
        payload = gzip.compress(body, 1) if target.gzip else body
        # It is kept only after a call that went well.
        kept, self._channel = self._channel, None
        try:
            channel = kept or _Channel(self._route.connect())
            message = bytes([target.gzip]) + len(payload).to_bytes(4) + payload
            headers, data = channel.call(self._headers, message, time.monotonic() + target.timeout)
        except (OSError, HTTPException, UnicodeError, H2Error) as error:
            if kept is not None and isinstance(error, (ConnectionError, ssl.SSLEOFError, H2Error)):
                return self.send(body)  # the server had closed the idle connection
            return Reply("retry", getattr(error, "strerror", None) or type(error).__name__)
        if headers.get("grpc-status") != "0":
            return self._failure(headers)
        self._channel = channel
        is_spanbook, keeps = SPANBOOK_HEADER in headers, headers.get(KEEPS_HEADER)
        return Reply("accepted", rejected=rejected_in(_message_in(data)), is_spanbook=is_spanbook, keeps=keeps)

    def _failure(self, headers: dict[str, str]) -> Reply:
        if "grpc-status" in headers:
            code = _CODES.get(headers["grpc-status"], "UNKNOWN")
        elif (code := _CODES_OF_HTTP.get(status := headers.get(":status", ""), "")) == "":
            return Reply("misdirected", f"HTTP {status}, which is not gRPC")
        reason, pause = f"gRPC {code}", _retry_delay(headers.get("grpc-status-details-bin", ""))
        if code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and pause is not None):
            return Reply("retry", reason, pause=pause)
        if code == "RESOURCE_EXHAUSTED":
            return Reply("too_large", reason)
        if code in _WRONG_CREDENTIALS or (code == "UNIMPLEMENTED" and self._target.signal != "logs"):
            return Reply("misdirected", reason)
        return Reply("refused", reason)


class _Channel:
    """An HTTP/2 connection that makes one call at a time."""

    def __init__(self, connection: Connection | TlsConnection) -> None:
        self._connection = connection
        self._http = H2Connection(H2Configuration(header_encoding="latin-1"))
        self._http.initiate_connection()

    def call(self, headers: dict[str, str], message: bytes, deadline: float) -> tuple[dict[str, str], bytes]:
        """Make one call, and return the response's headers and trailers, and its body."""
        http, unsent, answer, data = self._http, memoryview(message), dict[str, str](), b""
        # While it was idle, the server may have said that it takes no more calls.
        while http.highest_outbound_stream_id and self._connection.has_input() and time.monotonic() < deadline:
            list(self._receive(None))
        stream = http.get_next_available_stream_id()
        http.send_headers(stream, list(headers.items()))
        while time.monotonic() < deadline:
            while unsent and (room := min(http.local_flow_control_window(stream), http.max_outbound_frame_size)) > 0:
                http.send_data(stream, bytes(unsent[:room]), end_stream=len(unsent) <= room)
                unsent = unsent[room:]
            # A server may answer and hang up before it has read a message that is too large.
            with suppress(ConnectionError, ssl.SSLEOFError):
                self._connection.sendall(http.data_to_send())
            for event in self._receive(stream):
                if isinstance(event, events.ResponseReceived | events.TrailersReceived):
                    answer |= {str(name): str(value) for name, value in event.headers}
                elif isinstance(event, events.DataReceived):
                    data = (data + event.data)[:RESPONSE_BYTES]
                    http.acknowledge_received_data(event.flow_controlled_length, stream)
                elif isinstance(event, events.StreamEnded):
                    return answer, data
                elif isinstance(event, events.StreamReset):
                    raise OSError(0, "the server cancelled the call")
        raise TimeoutError

    def _receive(self, stream: int | None) -> Iterator[events.Event]:
        if not (received := self._connection.recv(_READ_BYTES)):
            raise ConnectionResetError(0, "the server hung up")
        for event in self._http.receive_data(received):
            if isinstance(event, events.ConnectionTerminated):
                raise ConnectionResetError(0, "the server hung up")
            if stream is not None and getattr(event, "stream_id", None) == stream:
                yield event


def _message_in(data: bytes) -> bytes:
    """Return the message in a gRPC frame, after its compression flag and four bytes of length."""
    with suppress(zlib.error):
        return zlib.decompressobj(31).decompress(data[5:], RESPONSE_BYTES) if data[:1] == b"\1" else data[5:]
    return b""


def _retry_delay(details: str) -> float | None:
    """Read the delay from the RetryInfo in a google.rpc.Status, which is in base64 without padding."""
    try:
        for detail in map(Detail.FromString, _fields(b64decode(details + "=="), 3)):
            if detail.type_url.endswith("/google.rpc.RetryInfo"):
                return Duration.FromString(b"".join(_fields(detail.value, 1))).ToNanoseconds() / 1e9
    except (DecodeError, TypeError, ValueError):
        pass
    return None


def _fields(message: bytes, number: int) -> list[Any]:
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]
