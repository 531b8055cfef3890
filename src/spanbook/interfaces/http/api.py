"""The HTTP API. Each route answers with the JSON of the command of the same name."""

import re
from typing import Any, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanbook.errors import SpanbookError
from spanbook.features.shared.discovery import operations
from spanbook.features.shared.operation import Operation, Query
from spanbook.features.shared.schemas import repeatable
from spanbook.interfaces.http import limits
from spanbook.interfaces.http.auth import Access
from spanbook.interfaces.http.bodies import at_most, media_type, read_body
from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.openapi import BEHIND_HEADER, JSON, MOST_LISTED, describe_api, path_of
from spanbook.interfaces.http.reader import Reader, parameters
from spanbook.model.printable import printable_json
from spanbook.model.values import decode_json

_BODY_BYTES = limits.MIB
# A URL turns the plus sign of an offset, typed as it is, into a space.
_LOST_PLUS = re.compile(r"(^|\d\dT[\d:.]{2,20}) (?=\d\d)")
_WITH_OFFSETS = ("tz", "since", "until", "base", "new")

Q = TypeVar("Q", bound=Operation[Any])


def api_routes(reader: Reader, access: Access) -> list[Route]:
    def route(kind: type[Operation[Any]], path: str) -> Route:
        async def respond(request: Request) -> Response:
            if kind.writes:
                access.check_writer(request.headers.get("authorization", ""))
            operation = await _from_body(kind, request) if kind.has_body else _from_url(kind, request)
            if not isinstance(operation, Query):
                return Response(_encode(await reader.write(operation.sent_by("API").apply)), media_type=JSON)
            body, is_current = await reader.read(lambda snapshot: _encode(operation.answer(snapshot, reader.settings)))
            return Response(body, headers={} if is_current else {BEHIND_HEADER: "true"}, media_type=JSON)

        return Route(path, respond, methods=["POST" if kind.has_body else "GET"])

    def description(request: Request) -> Response:
        return Response(_encode(describe_api()), media_type=JSON)

    return [
        *(route(kind, path_of(kind)) for kind in operations().values()),
        *(route(kind, kind.alias.replace("}", ":path}")) for kind in operations().values() if kind.alias),
        Route("/api/openapi.json", description),
    ]


def _from_url(kind: type[Q], request: Request) -> Q:
    given = parameters(
        request, [name for name in kind.__struct_fields__ if name not in request.path_params], repeatable(kind)
    )
    values = {name: given.getlist(name) if name in repeatable(kind) else given[name] for name in given}
    values |= {name: _LOST_PLUS.sub(r"\1+", given[name]) for name in _WITH_OFFSETS if name in given}
    operation = _parse(kind, values, from_text=True)
    if getattr(operation, "limit", 0) > MOST_LISTED:
        raise Refusal(400, f"`limit` can be at most {MOST_LISTED:,}")
    return operation


async def _from_body(kind: type[Q], request: Request) -> Q:
    parameters(request, ())
    # A form on another site cannot send this type.
    if media_type(request) != JSON:
        raise Refusal(415, f"the Content-Type must be {JSON}")
    body = await read_body(request, at_most(_BODY_BYTES, f"the body is over {_BODY_BYTES // limits.MIB} MiB"))
    try:
        values: object = decode_json(body)
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    if not isinstance(values, dict):
        raise Refusal(400, "the body must be a JSON object of parameters")
    return _parse(kind, values, from_text=False)


def _parse(kind: type[Q], values: dict[str, Any], *, from_text: bool) -> Q:
    try:
        return kind.parse(values, from_text=from_text)
    except SpanbookError as error:
        raise Refusal(400, str(error)) from None


def _encode(answer: object) -> bytes:
    return printable_json(msgspec.json.encode(answer))
