"""Spanbook: a flight recorder and diagnostician for AI agents.

Call `init` once. Until then every other call is a cheap no-op. `open` reads what was recorded.
The names below are the public API.
"""

# `open` is not in `__all__`, where `import *` would let it replace the built-in.
from spanbook.book import live_replay
from spanbook.book import open as open
from spanbook.errors import NotFound, ReplayDiverged, SpanbookError
from spanbook.model.w3c import TraceContext
from spanbook.sdk import interceptor as _interceptor
from spanbook.sdk.api import (
    agent,
    approval,
    current,
    extract,
    guard,
    inject,
    llm,
    log,
    logging_handler,
    run,
    score,
    span,
    span_processor,
    step,
    tool,
    verifier,
)
from spanbook.sdk.calls import ModelCall, ToolCall
from spanbook.sdk.labels import label
from spanbook.sdk.lifecycle import dropped, flush, init, pinned, shutdown
from spanbook.sdk.runs import Run, Verifier
from spanbook.sdk.spans import Span
from spanbook.version import __version__

__all__ = [
    "ModelCall",
    "NotFound",
    "ReplayDiverged",
    "Run",
    "Span",
    "SpanbookError",
    "ToolCall",
    "TraceContext",
    "Verifier",
    "__version__",
    "agent",
    "approval",
    "current",
    "dropped",
    "extract",
    "flush",
    "guard",
    "init",
    "inject",
    "label",
    "live_replay",
    "llm",
    "log",
    "logging_handler",
    "pinned",
    "run",
    "score",
    "shutdown",
    "span",
    "span_processor",
    "step",
    "tool",
    "verifier",
]


def _start_recorder(from_start: bool) -> _interceptor.Interceptor:
    from spanbook.replay.recording.recorder import start_recorder

    return start_recorder(from_start)


_interceptor.start_recorder = _start_recorder
