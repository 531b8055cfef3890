"""A request to a web server. Its run is named by its method and route template, since a path may be private."""

from typing import Any

from spanbook.model import attrs
from spanbook.model.records import Link
from spanbook.model.w3c import TraceContext
from spanbook.sdk import activities, failures
from spanbook.sdk.auto_runs.auto_run import AutoRun

# A client can send any word as the method.
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "WEBSOCKET"})


class WebRequest(AutoRun):
    def __init__(self, method: object, *, is_served: bool) -> None:
        super().__init__(is_served=is_served)
        self._method = str(method) if method in _METHODS else "HTTP"
        # The templates of the applications that it passed through, and that of its route in the innermost one.
        self.prefix = ""
        self.route: str | None = None
        self.status: int | None = None
        # Whether the client left before the response was whole.
        self.is_cut_off = False

    def end(self, error: BaseException | None = None) -> None:
        record = self._run and self._run.record
        has_raised = error is not None and failures.is_failure(error)
        if (self.status or 0) >= 500 and record and record.status != "error" and not has_raised:
            self.fail(f"HTTP {self.status}")
        super().end(error)

    def _find_route(self) -> str | None:
        return self.route

    def _caller(self) -> TraceContext | None:
        raise NotImplementedError

    def _links(self) -> tuple[Link, ...]:
        # A link and not a parent: one trace of a browser or a gateway may hold many requests, and it is not stored.
        caller = self._caller()
        return () if caller is None else (Link(caller.trace_id, caller.span_id),)

    def _describe(self) -> dict[str, Any]:
        route = self.prefix + (self._find_route() or "")
        self.name = f"{self._method} {route}".strip()
        return {
            "http.request.method": self._method,
            "http.route": route or None,
            attrs.HTTP_STATUS: self.status,
            attrs.STOP_REASON: "aborted" if self.is_cut_off else None,
        }


def current_request() -> WebRequest | None:
    """The request that is being answered here."""
    activity = activities.known()
    return activity if isinstance(activity, WebRequest) and activity.end_ns is None else None
