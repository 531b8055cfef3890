"""The shape of the HTTP API, and its OpenAPI description, which is made from the questions and their answers' types."""

from functools import cache
from typing import Any

from spanbook.features.catalog import QUESTIONS
from spanbook.features.digest.operations import Digest, Score
from spanbook.features.releases.operations import Gate
from spanbook.features.shared.operation import Request
from spanbook.features.shared.parameters import REPEATABLE
from spanbook.features.shared.schemas import Schema, answer_schemas, parameters_schema
from spanbook.version import __version__

JSON = "application/json"
BEHIND_HEADER = "Spanbook-Behind"
MOST_LISTED = 10_000
# These take their parameters as a JSON body.
POSTED = (Gate, Score)

_SCHEMAS = "#/components/schemas/{name}"
_ERROR = {
    "type": "object",
    "properties": {"code": {"type": "integer", "description": "A google.rpc.Code"}, "message": {"type": "string"}},
    "required": ["code", "message"],
}
_FAILURES = {
    "400": "A parameter is wrong, or the question cannot be answered from what is stored",
    "401": "The token is missing or wrong",
    "404": "There is no such run or span",
    "default": "Any other refusal or fault",
}
_BEHIND = {"description": "Sent if the answer lacks something that was acknowledged", "schema": {"const": "true"}}


def path_of(kind: type[Request[Any]]) -> str:
    return f"/api/{kind.command}"


@cache
def describe_api() -> Schema:
    kinds: tuple[type[Request[Any]], ...] = (*QUESTIONS, Score)
    answers, definitions = answer_schemas(kinds, _SCHEMAS)
    paths = {
        path_of(kind): {"post" if kind in POSTED else "get": _operation(kind, answers[kind.command])} for kind in kinds
    }
    by_path = _operation(Digest, answers[Digest.command])
    by_path["parameters"][0] |= {"in": "path", "required": True}
    paths["/api/runs/{run}"] = {"get": by_path | {"operationId": "run"}}
    token = {
        "type": "http",
        "scheme": "bearer",
        "description": "The read token. `score` needs the write token, if the server has one",
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Spanbook",
            "version": __version__,
            "description": "Each route gives the JSON of the command of the same name. What is unknown is null.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": definitions | {"Error": _ERROR}, "securitySchemes": {"token": token}},
    }


def _operation(kind: type[Request[Any]], answer: Schema) -> Schema:
    taken = parameters_schema(kind)
    failure = _json({"$ref": _SCHEMAS.format(name="Error")})
    operation: Schema = {
        "operationId": kind.command,
        "summary": kind.description(),
        "responses": {
            "200": {"description": "The answer", "headers": {BEHIND_HEADER: _BEHIND}, **_json(answer)},
            **{status: {"description": meaning, **failure} for status, meaning in _FAILURES.items()},
        },
    }
    if kind in POSTED:
        return operation | {"requestBody": {"required": True, **_json(taken)}}
    listed = [_parameter(name, schema, name in taken["required"]) for name, schema in taken["properties"].items()]
    return operation | {"parameters": listed}


def _parameter(name: str, schema: Schema, is_required: bool) -> Schema:
    described = {"description": schema.pop("description")} if "description" in schema else {}
    if name in REPEATABLE:
        default = {"default": [schema["default"]]} if "default" in schema else {}
        schema = {"type": "array", "items": {"type": "string"}, **default}
    elif name == "limit":
        schema["maximum"] = MOST_LISTED
    return {"name": name, "in": "query", "required": is_required, **described, "schema": schema}


def _json(schema: Schema) -> Schema:
    return {"content": {JSON: {"schema": schema}}}
