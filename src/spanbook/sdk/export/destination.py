"""Where each signal goes: from the `endpoint` setting, or else the standard OTEL_EXPORTER_OTLP_* variables."""

import os
import re
from base64 import b64encode
from contextlib import suppress
from hashlib import blake2b
from ipaddress import ip_address
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.model.values import as_number
from spanbook.settings import NO_ENDPOINT, Settings

Signal = Literal["traces", "logs", "metrics", "content"]

_PREFIX = "OTEL_EXPORTER_OTLP_"
_PROTOCOLS = ("http/protobuf", "http/json", "grpc")
_SCHEMES = ("http", "https", "grpc", "grpcs")
_GRPC_PORT = 4317
# The names of OTLP in a list of exporters. Python's SDK has two that also choose the protocol.
_OTLP_EXPORTERS = {"otlp": None, "otlp_proto_grpc": "grpc", "otlp_proto_http": "http/protobuf"}
# A timeout of 0 means no limit. A day stands for that, and still fits gRPC's header.
_UNLIMITED_SECONDS = 24 * 3600
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)\s*=\s*([ -~]*)", re.ASCII)


class Target(Struct, kw_only=True):
    signal: Signal
    protocol: str
    secure: bool
    host: str
    port: int
    path: str
    headers: dict[str, str]
    timeout: float
    gzip: bool
    # Paths of PEM files.
    certificate: str | None
    client_certificate: str | None
    client_key: str | None

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_at(self, endpoint: str) -> bool:
        """Whether an exporter's URL, or its bare host and port, names the same server."""
        parts = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")
        return (parts.hostname, parts.port or (443 if self.secure else 80)) == (self.host, self.port)

    @property
    def shown(self) -> str:
        """The URL without any credentials."""
        scheme = ("grpc" if self.protocol == "grpc" else "http") + ("s" if self.secure else "")
        return f"{scheme}://{self.address}{self.path.partition('?')[0]}"


class Destination(Struct):
    traces: Target | None
    logs: Target | None

    @property
    def name(self) -> str:
        """The name of its outbox, which keeps records from going to an endpoint that they were not meant for."""
        first = self.traces or self.logs
        return blake2b((first.shown if first else "").encode(), digest_size=6).hexdigest()


def find_destination(settings: Settings) -> Destination | None:
    destination = Destination(find_target(settings, "traces"), find_target(settings, "logs"))
    return destination if destination.traces or destination.logs else None


def find_target(settings: Settings, signal: Signal) -> Target | None:
    """Find where a signal goes, or None if nowhere. Raises SpanbookError for a wrong URL or variable."""
    own_url = _variable(f"{_PREFIX}{signal.upper()}_ENDPOINT")
    standard_url = own_url or _variable(f"{_PREFIX}ENDPOINT")
    # Variables that describe another endpoint, with its credentials, must not apply to this one.
    elsewhere = settings.endpoint is not None and any(re.fullmatch(f"{_PREFIX}.*ENDPOINT", n) for n in os.environ)
    url = settings.endpoint or standard_url
    if url is None or url == NO_ENDPOINT or (not elsewhere and _is_turned_off(signal, settings)):
        return None

    def option(name: str) -> str | None:
        return None if elsewhere else _variable(f"{_PREFIX}{signal.upper()}_{name}") or _variable(_PREFIX + name)

    def choice(name: str) -> str:
        return (option(name) or "").lower()

    implied = () if elsewhere else map(_OTLP_EXPORTERS.get, _exporters(signal))
    protocol = choice("PROTOCOL") or next(filter(None, implied), None)
    if protocol is not None and protocol not in _PROTOCOLS:
        raise SpanbookError(f"{_PREFIX}PROTOCOL must be one of {', '.join(_PROTOCOLS)}")
    if "://" not in url and (protocol == "grpc" or re.match(r"[^/]+:\d+(/|$)", url)):
        url = _with_scheme(url, insecure=choice("INSECURE"), has_certificate=bool(option("CERTIFICATE")))
    parts = _split(url)
    if parts.scheme.startswith("grpc") or (protocol is None and parts.port == _GRPC_PORT):
        protocol = "grpc"
    secure = parts.scheme.endswith("s")
    plain_port = _GRPC_PORT if protocol == "grpc" else 80
    return Target(
        signal=signal,
        protocol=protocol or "http/protobuf",
        secure=secure,
        host=parts.hostname or "",
        port=parts.port or (443 if secure else plain_port),
        path="" if protocol == "grpc" else _path(parts, signal, is_base=bool(settings.endpoint) or not own_url),
        headers=_credentials(parts, settings) | _headers(option("HEADERS") or ""),
        timeout=_timeout(option("TIMEOUT") or "10000"),
        gzip=choice("COMPRESSION") == "gzip",
        certificate=option("CERTIFICATE"),
        client_certificate=option("CLIENT_CERTIFICATE"),
        client_key=option("CLIENT_KEY"),
    )


def content_target(traces: Target) -> Target:
    """Where content goes: to a path of Spanbook's own, on the server that takes the spans."""
    return structs.replace(traces, signal="content", path=traces.path.replace("/v1/traces", "/v1/content"))


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def basic_credentials(url: SplitResult) -> str:
    pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {b64encode(pair.encode()).decode()}"


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _is_turned_off(signal: Signal, settings: Settings) -> bool:
    if settings.endpoint is None and (_variable("OTEL_SDK_DISABLED") or "").lower() == "true":
        return True
    exporters = _exporters(signal)
    # A list of other exporters describes the program's own set-up, so it does not turn off Spanbook's own setting.
    is_left_out = "none" in exporters or settings.endpoint is None
    return is_left_out and _OTLP_EXPORTERS.keys().isdisjoint(exporters)


def _exporters(signal: Signal) -> list[str]:
    names = _variable(f"OTEL_{signal.upper()}_EXPORTER") or "otlp"
    return [name.strip() for name in names.lower().split(",")]


def _with_scheme(address: str, *, insecure: str, has_certificate: bool) -> str:
    """Make a URL of a bare host and port. Unless the INSECURE variable says, only loopback goes without TLS."""
    is_local = is_loopback(_split(f"http://{address}").hostname or "") and not has_certificate
    is_plain = insecure == "true" if insecure else is_local
    return ("http://" if is_plain else "https://") + address


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0 and re.fullmatch("[!-~]+", url):
            return parts
    except ValueError:
        pass
    # The URL is not quoted, since it may hold a password.
    raise SpanbookError("the endpoint must be a URL such as http://host:4318, https://host or grpc://host:4317")


def _path(parts: SplitResult, signal: Signal, *, is_base: bool) -> str:
    path = f"{parts.path.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}" if is_base else parts.path or "/"
    return f"{path}?{parts.query}" if parts.query else path


def _credentials(parts: SplitResult, settings: Settings) -> dict[str, str]:
    if parts.username is not None:
        return {"authorization": basic_credentials(parts)}
    # The token is Spanbook's own, so it never goes to an endpoint that only the standard variables name.
    if settings.endpoint is None or not settings.write_token:
        return {}
    if not re.fullmatch("[!-~]+", settings.write_token):
        raise SpanbookError("the setting `write_token` must be printable ASCII without spaces")
    return {"authorization": f"Bearer {settings.write_token}"}


def _headers(text: str) -> dict[str, str]:
    pairs = [_HEADER.fullmatch(unquote(item).strip()) for item in text.split(",") if item.strip()]
    if not all(pairs):
        raise SpanbookError(f"{_PREFIX}HEADERS must be like name=value,other=value, in printable ASCII")
    return {pair[1].lower(): pair[2] for pair in pairs if pair}


def _timeout(text: str) -> float:
    milliseconds = as_number(text)
    if milliseconds is None or not milliseconds >= 0:
        raise SpanbookError(f"{_PREFIX}TIMEOUT must be a number of milliseconds, or 0 for no limit")
    return min(milliseconds / 1000, _UNLIMITED_SECONDS) or _UNLIMITED_SECONDS
