"""Which calls that a recording lacks may reach the world."""

from fnmatch import fnmatchcase

from spanbook.model import attrs
from spanbook.replay.playback.live.options import LiveOptions
from spanbook.sdk import context
from spanbook.sdk.capture.request import Request
from spanbook.sdk.span_state import SpanState
from spanbook.sdk.stack import is_called_by

_READ_METHODS = ("GET", "HEAD", "OPTIONS")
# The modules that fetch a provider's access token. A recording has only a placeholder for it.
_TOKEN_FETCHERS = (
    "botocore.credentials", "botocore.tokens", "google.oauth2", "google.auth._default", "google.auth.compute_engine",
    "google.auth.external_account", "google.auth.external_account_authorized_user",
    "google.auth.impersonated_credentials", "azure.identity", "msal",
)  # fmt: skip
# These sign with the time, which must be the true one.
_SIGNERS = ("botocore", "aiobotocore", "google.auth", "google.oauth2", "azure", "msal", "jwt")
# The attribute of a marked tool's span that says that it is really running.
_RUNNING = "runs_live"


class Permissions:
    def __init__(self, options: LiveOptions) -> None:
        self._patterns, self._run_reads = options.allow, options.run_reads

    def names(self, name: str) -> bool:
        """Whether the user has allowed a tool or a host by name."""
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def allows_tool(self, name: str, side_effect: str | None) -> bool:
        """Whether a marked tool may run. One that declares nothing is taken to write, unless a read calls it."""
        if self.names(name) or self._is_in_named_tool():
            return True
        return (side_effect == "read" and self._run_reads) or (side_effect is None and is_in_running_tool())

    def allows_request(self, request: Request) -> bool:
        if request.original.method in _READ_METHODS and self._run_reads:
            return True
        return self.names(request.host) or self.names(f"{request.host}:{request.port}") or self._is_in_named_tool()

    def lifts_sandbox(self) -> bool:
        return is_in_running_tool() or self._is_in_named_tool()

    def _is_in_named_tool(self) -> bool:
        names = (span.record.attributes.get(attrs.TOOL_NAME) for span in _open_tools() if span.record)
        return any(self.names(str(name)) for name in names)


def mark_running(span: SpanState) -> None:
    vars(span)[_RUNNING] = True


def is_in_running_tool() -> bool:
    return any(getattr(span, _RUNNING, False) for span in _open_tools())


def tool_span(name: str) -> SpanState | None:
    """Return the current span, if it is that of a call of this tool."""
    span = context.current()
    return span if span and span.record and span.record.attributes.get(attrs.TOOL_NAME) == name else None


def declared_effect(span: SpanState | None) -> str | None:
    return span.record.attributes.get(attrs.SIDE_EFFECT) if span and span.record else None


def is_fetching_token() -> bool:
    return is_called_by(*_TOKEN_FETCHERS)


def asks_for_token(request: Request) -> bool:
    return b"grant_type=client_credentials" in (request.body or b"") or is_fetching_token()


def signs_requests(reader: str) -> bool:
    return ":" in reader and reader.startswith(_SIGNERS)


def _open_tools() -> list[SpanState]:
    return [span for span in context.lineage() if span.kind == "tool"]
