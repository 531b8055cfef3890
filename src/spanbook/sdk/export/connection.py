"""A TCP connection, with TLS on top, that nothing in the program can turn into something else.

It is built on the C socket type, which gevent and eventlet leave alone. TLS is done in memory, so there is no bare
socket to fall back on, and the descriptor is checked before each use.
"""

import _socket
import errno
import io
import os
import select
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from spanbook.descriptors import moved_high
from spanbook.sdk.export.closerange import opening_files
from spanbook.sdk.export.unpatched import unpatched

T = TypeVar("T")

_CHUNK_BYTES = 64 * 1024


class _OwnedSocket(_socket.socket):
    """A socket that is used and closed only while its descriptor is still ours."""

    def __init__(self, family: int) -> None:
        # Windows cannot tell the family of a socket that is not yet connected.
        super().__init__(family, socket.SOCK_STREAM, fileno=moved_high(_socket.socket(family).detach()))
        self._opened = None if sys.platform == "win32" else os.fstat(self.fileno())
        self.setblocking(False)
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __del__(self) -> None:
        # It takes the place of the base's, which would close the number unchecked.
        with suppress(Exception):
            self.close()

    def is_ours(self) -> bool:
        try:
            return self._opened is None or os.path.samestat(os.fstat(self.fileno()), self._opened)
        except OSError:
            return False

    def close(self) -> None:
        if self.is_ours():
            super().close()
        self.detach()


class Connection:
    """A TCP connection with what `http.client` needs of a socket. `timeout` applies to each wait."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self._timeout = timeout
        with opening_files:
            addresses = unpatched(socket, "getaddrinfo")(host, port, 0, socket.SOCK_STREAM)
        for tried, (family, *_, address) in enumerate(addresses, 1):
            try:
                self._connect(family, address)
                return
            except OSError:
                if tried == len(addresses):
                    raise

    def sendall(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._when_ready(self._socket.send, rest, writing=True) :]

    def recv(self, size: int) -> bytes:
        return self._when_ready(self._socket.recv, size, writing=False)

    def has_input(self) -> bool:
        """Whether `recv` would return, or fail, at once."""
        return not self._socket.is_ours() or self._is_ready(0, writing=False)

    def makefile(self, mode: str, buffering: int = io.DEFAULT_BUFFER_SIZE) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self.recv), buffering)

    def close(self) -> None:
        """Does nothing: `http.client` calls it while a response is still being read. Dropping it closes it."""

    def _connect(self, family: int, address: Any) -> None:
        with opening_files:
            self._socket = _OwnedSocket(family)
        with suppress(BlockingIOError):
            self._socket.connect(address)
        self._wait(writing=True)
        if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))

    def _when_ready(self, operation: Callable[[Any], T], argument: Any, *, writing: bool) -> T:
        while True:
            if not self._socket.is_ours():
                raise ConnectionAbortedError(errno.ECONNABORTED, "the program closed the connection")
            try:
                return operation(argument)
            except BlockingIOError:
                self._wait(writing=writing)

    def _wait(self, *, writing: bool) -> None:
        if not self._is_ready(self._timeout, writing=writing):
            raise TimeoutError

    def _is_ready(self, timeout: float, *, writing: bool) -> bool:
        number = self._socket.fileno()
        if (poll := unpatched(select, "poll")) is None:
            readers, writers = ([], [number]) if writing else ([number], [])
            return any(unpatched(select, "select")(readers, writers, [number], timeout))
        poller = poll()
        poller.register(number, select.POLLOUT if writing else select.POLLIN)
        return bool(poller.poll(timeout * 1000))


class TlsConnection:
    """A connection whose TLS handshake has succeeded, with the server's certificate verified."""

    def __init__(self, plain: Connection, context: ssl.SSLContext, host: str) -> None:
        self._plain = plain
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._carry_out(self._tls.do_handshake)

    def sendall(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._carry_out(self._tls.write, rest[:_CHUNK_BYTES]) :]

    def recv(self, size: int) -> bytes:
        try:
            return self._carry_out(self._tls.read, size)
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            return b""  # many servers just hang up, and HTTP itself tells if something is missing

    def has_input(self) -> bool:
        return bool(self._tls.pending() or self._incoming.pending) or self._plain.has_input()

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self.recv))

    def close(self) -> None:
        """Does nothing, like a plain connection's."""

    def _carry_out(self, operation: Callable[..., T], *arguments: Any) -> T:
        while True:
            try:
                result = operation(*arguments)
            except ssl.SSLWantReadError:
                self._plain.sendall(self._outgoing.read())
                if data := self._plain.recv(_CHUNK_BYTES):
                    self._incoming.write(data)
                else:
                    self._incoming.write_eof()
            else:
                self._plain.sendall(self._outgoing.read())
                return result


class _Reader(io.RawIOBase):
    def __init__(self, receive: Callable[[int], bytes]) -> None:
        self._receive = receive

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._receive(min(len(buffer), _CHUNK_BYTES))
        buffer[: len(data)] = data
        return len(data)
