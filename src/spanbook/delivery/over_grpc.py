"""OTLP over gRPC, which is an extra."""

from pathlib import Path
from typing import Any

import grpc
from google.protobuf.any_pb2 import Any as Detail
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from spanbook.delivery.destination import Target, is_loopback
from spanbook.delivery.reply import SPANBOOK_HEADER, Reply, rejected_in

_SERVICES = {"traces": "trace.v1.TraceService", "logs": "logs.v1.LogsService", "metrics": "metrics.v1.MetricsService"}
_RETRYABLE = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_WRONG_CREDENTIALS = ("UNAUTHENTICATED", "PERMISSION_DENIED")
# The courier does the backing off. The channel's own would keep it from reconnecting for up to two minutes.
_RECONNECT = ("grpc.max_reconnect_backoff_ms", 1000)


class GrpcTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        files = (target.certificate, target.client_key, target.client_certificate)
        self._pems = [Path(path).read_bytes() if path else None for path in files]
        self._export: Any = None

    def send(self, body: bytes) -> Reply:
        target = self._target
        if self._export is None:
            self._export = self._connect().unary_unary(
                f"/opentelemetry.proto.collector.{_SERVICES[target.signal]}/Export"
            )
        try:
            response, call = self._export.with_call(body, target.timeout, tuple(target.headers.items()))
        except grpc.RpcError as error:
            return self._failure(error)
        is_spanbook = any(key == SPANBOOK_HEADER for key, _ in call.initial_metadata() or ())
        return Reply("accepted", rejected=rejected_in(response), is_spanbook=is_spanbook)

    def _connect(self) -> Any:
        target = self._target
        compression = grpc.Compression.Gzip if target.gzip else None
        options = (_RECONNECT, ("grpc.enable_http_proxy", int(not is_loopback(target.host))))
        if target.secure:
            return grpc.secure_channel(target.address, grpc.ssl_channel_credentials(*self._pems), options, compression)
        return grpc.insecure_channel(target.address, options, compression)

    def _failure(self, error: Any) -> Reply:
        code = error.code().name
        reason = f"gRPC {code}"
        pause = _retry_delay(dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b""))
        if code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and pause is not None):
            return Reply("retry", reason, pause=pause)
        if code == "RESOURCE_EXHAUSTED":
            return Reply("too_large", reason)
        if code in _WRONG_CREDENTIALS or (code == "UNIMPLEMENTED" and self._target.signal != "logs"):
            return Reply("misdirected", reason)
        return Reply("refused", reason)


def _retry_delay(status: bytes) -> float | None:
    """From the RetryInfo among the details of a google.rpc.Status."""
    try:
        for detail in map(Detail.FromString, _fields(status, 3)):
            if detail.type_url.endswith("/google.rpc.RetryInfo"):
                return Duration.FromString(b"".join(_fields(detail.value, 1))).ToNanoseconds() / 1e9
    except (DecodeError, TypeError):
        pass
    return None


def _fields(message: bytes, number: int) -> list[Any]:
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]
