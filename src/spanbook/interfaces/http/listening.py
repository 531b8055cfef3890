"""Where the server listens, with what certificate, and behind what proxy."""

import ipaddress
import re
import socket
import ssl
from contextlib import suppress

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.settings import Settings

LOOPBACK = "127.0.0.1"
GRPC_PORT = 4317
# Nothing in it needs escaping in an address, a cookie or HTML.
_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)


class Tls(Struct, frozen=True):
    certificate: str
    key: str

    def check(self) -> None:
        try:
            # With a password given, OpenSSL does not stop to ask for one.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key, password="")
        except ssl.SSLError:
            raise SpanbookError(
                f"{self.certificate} and {self.key} must be a PEM certificate and its key, without a password"
            ) from None
        except OSError as error:
            raise SpanbookError(f"cannot read {self.certificate} or {self.key}: {error.strerror}") from None


class Listening(Struct, frozen=True):
    """The address, ports and certificate to listen with. A port of 0 is any that is free."""

    host: str
    port: int
    # None means 4317, or no gRPC if that port is taken.
    grpc_port: int | None
    wants_grpc: bool
    tls: Tls | None


class Serving(Struct):
    """The addresses, token and notes that a server prints once it has started."""

    store: str
    http: str
    grpc: str | None
    link: str
    read_token: str
    # Where the token that senders need is kept, if they need one.
    write_token_in: str | None
    notes: list[str]


def listen(host: str, port: int) -> list[socket.socket]:
    try:
        sockets = [_listen(host, port)]
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise SpanbookError(
            f"cannot listen on {address(host, port)}: {cause}; choose another --host or --port"
        ) from None
    if host in (LOOPBACK, "localhost"):
        # Exporters send to `localhost`, which some take to mean this address alone.
        with suppress(OSError):
            sockets.append(_listen("::1", sockets[0].getsockname()[1]))
    return sockets


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_behind_proxy(settings: Settings) -> bool:
    """Whether anybody may reach the server, even one that listens on loopback."""
    return any((settings.allow_hosts, trusted_networks(settings), path_prefix(settings)))


def path_prefix(settings: Settings) -> str:
    """Return the prefix with a slash at its start and none at its end, or "" for none."""
    prefix = f"/{(settings.path_prefix or '').strip().strip('/')}".rstrip("/")
    if not _PREFIX.fullmatch(prefix):
        raise SpanbookError(
            f"{settings.path_prefix!r} is not a path prefix; give a path such as /spanbook, "
            "of letters, digits and any of . _ ~ -"
        )
    return prefix


def trusted_networks(settings: Settings) -> list[str]:
    try:
        return [str(ipaddress.ip_network(each.strip(), strict=False)) for each in settings.trusted_proxies]
    except ValueError as error:
        raise SpanbookError(f"{error}; name a proxy by an address such as 127.0.0.1 or 10.0.0.0/8") from None


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server(
        (host, port), family=family, dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6()
    )
    # Inherited by each connection. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
