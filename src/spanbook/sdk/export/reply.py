"""What came of one request, over either transport."""

from typing import Literal

from google.protobuf.message import DecodeError
from msgspec import Struct
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

# A Spanbook collector names itself with this header, or gRPC metadata.
SPANBOOK_HEADER = "spanbook-version"
# With this one, it says what it keeps of content: its `content_level`.
KEEPS_HEADER = "spanbook-content"
# No more of a response is read.
RESPONSE_BYTES = 4 * 1024 * 1024


class Reply(Struct):
    # `misdirected` is the fault of the address or the credentials, and `refused` that of the records.
    outcome: Literal["accepted", "retry", "too_large", "misdirected", "refused"]
    reason: str = ""
    # Records of an accepted request that the receiver says it did not take.
    rejected: int = 0
    # The seconds that the receiver asked to be left alone for.
    pause: float | None = None
    is_spanbook: bool = False
    keeps: str | None = None


def rejected_in(response: bytes) -> int:
    """Read how many records a response rejects. The responses of all signals have one layout."""
    try:
        return max(0, ExportTraceServiceResponse.FromString(response).partial_success.rejected_spans)
    except DecodeError:
        return 0
