"""What every hook does around the sending of a request."""

from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from types import TracebackType

from spanbook.model.w3c import format_headers
from spanbook.sdk import activities, interceptor, process
from spanbook.sdk.capture.exchange import Exchange
from spanbook.sdk.capture.recognition import reader_for
from spanbook.sdk.capture.request import Request
from spanbook.sdk.process import if_tracing
from spanbook.sdk.tracer import Tracer


class Sending:
    """A block in which a request is sent. It gives the exchange, or None for what is no model call."""

    def __init__(self, describe: Callable[[], Request]) -> None:
        self._describe = describe
        self._exchange: Exchange | None = None
        # The headers that carry the context, for a hook whose request has only a copy of its headers.
        self.added: dict[str, str] = {}

    def __enter__(self) -> Exchange | None:
        if (tracer := process.active) is not None:
            self._begin(tracer)
        return self._exchange

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # A redirect would copy them to a host that is not listed.
        for name in self.added:
            with suppress(KeyError):
                del self._request.headers[name]
        if error is not None and self._exchange is not None:
            self._exchange.end(error)

    @if_tracing
    def _begin(self, tracer: Tracer) -> None:
        request = self._request = self._describe()
        sent = request if interceptor.current is None else interceptor.current.rewrite(request)
        if (api := reader_for(sent)) is not None:
            self._exchange = Exchange(tracer, sent, api)
        if (
            (hosts := tracer.settings.propagate)
            and _is_listed(request, hosts)
            and not request.headers.get("traceparent")
        ):
            span = self._exchange.span if self._exchange else activities.current_span()
            for name, value in format_headers(span.context).items() if span and span.context else ():
                if not request.headers.get(name):
                    request.headers[name] = self.added[name] = value
        if interceptor.current is not None:
            self._exchange = interceptor.current.listen(request, self._exchange)


def _is_listed(request: Request, hosts: tuple[str, ...]) -> bool:
    names = (request.host, f"{request.host}:{request.port}")
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in hosts for name in names)
