"""The JSON Schema of each question's parameters and of its answer."""

from collections.abc import Iterable
from types import UnionType
from typing import Any, get_args, get_origin

import msgspec

from spanbook.features.shared.operation import Request

Schema = dict[str, Any]


def parameters_schema(question: type[Request[Any]]) -> Schema:
    """An optional parameter is shown as one to leave out, though null is taken too."""
    fields = msgspec.structs.fields(question)
    properties = {}
    for field in fields:
        schema = msgspec.json.schema(field.type)
        if field.default is None:
            [schema] = [option for option in schema["anyOf"] if option != {"type": "null"}]
        properties[field.name] = schema if field.required or not field.default else schema | {"default": field.default}
    required = [field.name for field in fields if field.required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def answer_schemas(questions: Iterable[type[Request[Any]]], ref_template: str) -> tuple[dict[str, Schema], Schema]:
    """Each answer's schema by its command, and the definitions that those refer to."""
    forms = {question.command: _forms(answer_type(question)) for question in questions}
    types = [form for each in forms.values() for form in each]
    references, definitions = msgspec.json.schema_components(types, ref_template=ref_template)
    by_type = dict(zip(types, references, strict=True))
    schemas = {
        command: by_type[each[0]] if len(each) == 1 else {"anyOf": [by_type[form] for form in each]}
        for command, each in forms.items()
    }
    return schemas, definitions


def answer_type(question: type[Request[Any]]) -> Any:
    from spanbook.questions import results

    [name] = get_args(vars(question)["__orig_bases__"][0])
    return getattr(results, name.__forward_arg__.removeprefix("results."))


def _forms(answer: Any) -> list[Any]:
    """msgspec cannot describe a field that is one of two lists, so an answer with one becomes two types."""
    fields = {field.name: field.type for field in msgspec.structs.fields(answer)}
    for name, annotation in fields.items():
        options = get_args(annotation)
        if isinstance(annotation, UnionType) and all(get_origin(option) is list for option in options):
            return [
                msgspec.defstruct(f"{answer.__name__}By{get_args(each)[0].__name__}", (fields | {name: each}).items())
                for each in options
            ]
    return [answer]
