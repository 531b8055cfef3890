"""Keeps idle connections from using up the file descriptors."""

import asyncio
import errno
import logging
import sys
import time
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from spanbook.interfaces.http import limits

_WARNING_SECONDS = 60

_log = logging.getLogger("spanbook.server")


class IdleTimeoutProtocol(H11Protocol):
    """Closes idle connections. uvicorn alone would wait for ever for a first request, or for the rest of a head."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _watch(self) -> None:
        is_idle = self.cycle is None or self.cycle.response_complete
        self._timer = self.loop.call_later(limits.IDLE_SECONDS, self._check, is_idle, self.cycle)

    def _check(self, was_idle: bool, last_request: object) -> None:
        if was_idle and self.cycle is last_request:
            self.transport.abort()
        else:
            self._watch()


def allow_many_connections() -> None:
    """Raise the limit on open files, usually 256 or 1,024, which is too few for a fleet's senders."""
    if sys.platform != "win32":
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    warn_at = 0.0

    def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        # asyncio would print thousands of tracebacks a second.
        nonlocal warn_at
        if getattr(context.get("exception"), "errno", None) != errno.EMFILE:
            loop.default_exception_handler(context)
        elif time.monotonic() >= warn_at:
            warn_at = time.monotonic() + _WARNING_SECONDS
            _log.error("out of file descriptors, so new senders wait; raise `ulimit -n`")

    asyncio.get_running_loop().set_exception_handler(report)
