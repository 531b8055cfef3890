"""Send one OTLP request. Nothing here retries, waits or raises for a fault of the network."""

from typing import Protocol

from google.protobuf.message import Message

from spanbook.errors import SpanbookError
from spanbook.otlp.encode import as_json
from spanbook.sdk.export.destination import Target
from spanbook.sdk.export.reply import Reply


class Transport(Protocol):
    def send(self, body: bytes) -> Reply:
        """Send one request, whose `body` is from `request_body`."""
        ...


def open_transport(target: Target) -> Transport:
    """Make a transport, which connects on first use. Raises SpanbookError for a missing package or bad certificate."""
    try:
        if target.protocol == "grpc":
            from spanbook.sdk.export.over_grpc import GrpcTransport

            return GrpcTransport(target)
        from spanbook.sdk.export.over_http import HttpTransport

        return HttpTransport(target)
    except ModuleNotFoundError as error:
        raise SpanbookError(f"{target.shown} needs the package {error.name}; reinstall Spanbook") from None
    except OSError as error:
        raise SpanbookError(f"cannot use the certificates for {target.shown}: {error}") from None


def request_body(target: Target, request: Message) -> bytes:
    return as_json(request) if target.protocol == "http/json" else request.SerializeToString()
