"""Send one span to where the SDK would deliver."""

import os

from spanbook.errors import SpanbookError
from spanbook.features.doctor.check import Check
from spanbook.model import attrs
from spanbook.model.records import OWN_SCOPE, Span
from spanbook.otlp.encode import traces_request
from spanbook.sdk.export.destination import find_target
from spanbook.sdk.export.transport import open_transport, request_body
from spanbook.storage.store import Store

_FIXES = {"retry": "start the collector, or correct its address", "misdirected": "check the endpoint and its token"}


def endpoint(store: Store) -> Check:
    try:
        if (target := find_target(store.settings, "traces")) is None:
            return Check("endpoint", "not_checked", "none is set")
        request = traces_request([_probe(store.now_ns())])
        body = request_body(target, request)
        reply = open_transport(target).send(body)
    except SpanbookError as error:
        return Check("endpoint", "failed", str(error), serious=True)
    if reply.outcome == "accepted" and not reply.rejected:
        return Check("endpoint", "passed", f"{target.shown} took a test span")
    detail = f"{target.shown} did not take a test span ({reply.reason or 'it was rejected'})"
    return Check("endpoint", "failed", detail, _FIXES.get(reply.outcome, "see the collector's log"), serious=True)


def _probe(now_ns: int) -> Span:
    """A test span. It holds no agent work, so a Spanbook collector does not count it as a run."""
    trace_id, span_id, resource = os.urandom(16).hex(), os.urandom(8).hex(), {attrs.SERVICE: "spanbook-doctor"}
    return Span(trace_id, span_id, None, "doctor", "other", now_ns, {}, now_ns, resource=resource, scope=OWN_SCOPE)
