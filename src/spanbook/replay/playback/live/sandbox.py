"""The sandbox of a live replay, with openings for the calls that are let through and for Spanbook's own records."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from spanbook.replay.playback.live.permissions import is_fetching_token
from spanbook.replay.playback.sandbox import LOOKUP_EVENTS, TEMPORARY_EVENTS, Refuse, Sandbox
from spanbook.sdk.stack import is_called_by

# None of these calls the program's code.
_OWN_WRITERS = (
    "spanbook.journal",
    "spanbook.content",
    "spanbook.files",
    "spanbook.privacy.keys",
    "spanbook.sdk.export",
)
# urllib3 connects to a proxy before the request can be judged.
_PROXY_TUNNEL = "urllib3.connectionpool._prepare_proxy"

_is_sending: ContextVar[bool] = ContextVar("spanbook.sending_live", default=False)


@contextmanager
def sending() -> Iterator[None]:
    """Lift the sandbox while a request that was let through is sent."""
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)


class LiveSandbox(Sandbox):
    def __init__(self, writable: Sequence[str], refuse: Refuse, is_lifted: Callable[[], bool]) -> None:
        super().__init__(writable, refuse)
        self._is_lifted = is_lifted
        self._temporary = os.path.join(os.path.realpath(tempfile.gettempdir()), "")

    def judge(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in TEMPORARY_EVENTS:
            super().judge(event, args)
        elif (path := os.path.join(os.path.realpath(os.fsdecode(args[0])), "")).startswith(self._temporary):
            self._writable += (path,)

    def _attempt(self, event: str, args: tuple[Any, ...]) -> str | None:
        # A host is looked up on another thread than the one that then connects.
        if event in LOOKUP_EVENTS or _is_sending.get() or (attempt := super()._attempt(event, args)) is None:
            return None
        if is_called_by(*_OWN_WRITERS, _PROXY_TUNNEL) or self._is_lifted() or is_fetching_token():
            return None
        return attempt

    def _write(self, path: Any, folder: int | None = None) -> str | None:
        if isinstance(path, int) or "__pycache__" in (name := os.fsdecode(path)):
            return None
        # A temporary file without a name is made by opening its folder.
        return None if os.path.join(os.path.realpath(name), "") == self._temporary else super()._write(path, folder)
