"""Requests to WSGI applications: those of Flask, and any under gunicorn."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from typing import Any, Self

from spanbook.model.w3c import TraceContext
from spanbook.sdk import activities
from spanbook.sdk.api import extract
from spanbook.sdk.auto_runs.auto_run import is_needed
from spanbook.sdk.auto_runs.web_request import WebRequest, current_request

Application = Callable[[Any, Any], Iterable[bytes]]


class WsgiRequest(WebRequest):
    def __init__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> None:
        # Servers set one of these, and test clients neither.
        is_served = "SERVER_SOFTWARE" in environ or "REMOTE_PORT" in environ
        super().__init__(environ.get("REQUEST_METHOD"), is_served=is_served)
        self._traceparent = environ.get("HTTP_TRACEPARENT", "")
        self._start_response = start_response
        self._headers: Iterable[tuple[str, str]] = ()

    def start_response(self, status: str, headers: list[tuple[str, str]], *more: Any, **named: Any) -> Any:
        write = self._start_response(status, headers, *more, **named)
        self.status, self._headers = int(status[:3]) if status[:3].isdigit() else None, headers
        return write

    def is_streamed(self) -> bool:
        return not any(name.lower() == "content-length" for name, _ in self._headers)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call the application's code as this request's, and end the request if that raises."""
        outside = activities.known()
        activities.variable.set(self)
        try:
            return function(*args)
        except BaseException as error:
            self.end(error)
            raise
        finally:
            activities.variable.set(outside)

    def _caller(self) -> TraceContext | None:
        return extract({"traceparent": self._traceparent})


class _Body:
    """A response's body, which is made as the server reads it. The request ends when that is over."""

    def __init__(self, request: WsgiRequest, body: Iterable[bytes]) -> None:
        self._request = request
        self._body = body
        self._chunks: Iterator[bytes] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if self._chunks is None:
            self._chunks = self._request.call(iter, self._body)
        chunk: bytes = self._request.call(next, self._chunks)
        return chunk

    def close(self) -> None:
        request = self._request
        request.is_cut_off = request.end_ns is None and request.is_streamed()
        if hasattr(self._body, "close"):
            request.call(self._body.close)
        request.end()

    def __del__(self) -> None:
        # A test client may neither read nor close it.
        self._request.end()


def serve(application: Application, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    """Call an application, as a new request unless a layer further out has begun it."""
    if current_request() is not None or not is_needed():
        return application(environ, start_response)
    outside, request = activities.known(), WsgiRequest(environ, start_response)
    request.begin()
    try:
        body: Iterable[bytes] = request.call(application, environ, request.start_response)
    finally:
        activities.variable.set(outside)
    # These are made already, and a server sends them faster if it can tell what they are.
    if type(body) in (list, tuple, environ.get("wsgi.file_wrapper")):
        request.end()
        return body
    return _Body(request, body)


def patch_application(application_type: Any) -> None:
    call = application_type.__call__

    @wraps(call)
    def traced_call(self: Any, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        return serve(partial(call, self), environ, start_response)

    application_type.__call__ = traced_call


def patch_flask(flask: Any) -> None:
    patch_application(flask.Flask)
    preprocess = flask.Flask.preprocess_request

    @wraps(preprocess)
    def preprocess_routed(*args: Any, **kwargs: Any) -> Any:
        if (request := current_request()) is not None and (rule := flask.request.url_rule) is not None:
            request.route = rule.rule
        return preprocess(*args, **kwargs)

    flask.Flask.preprocess_request = preprocess_routed
    flask.got_request_exception.connect(_note_flask_error)


def _note_flask_error(application: Any, exception: BaseException, **more: Any) -> None:
    if (request := current_request()) is not None:
        request.fail(exception)


def patch_gunicorn(workers: Any) -> None:
    """Patch the kind of worker that a module defines. `run` follows the import of the application."""
    worker_type = next(filter(None, map(vars(workers).get, ("SyncWorker", "ThreadWorker", "GeventWorker"))))
    run = worker_type.run

    @wraps(run)
    def run_traced(worker: Any) -> None:
        worker.wsgi = partial(serve, worker.wsgi)
        run(worker)

    worker_type.run = run_traced
