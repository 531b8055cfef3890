"""The JSON Schema of each operation's parameters and of its result."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from types import UnionType
from typing import Any, get_args, get_origin

import msgspec

from spanbook.features.shared.operation import Operation

Schema = dict[str, Any]


def parameters_schema(kind: type[Operation[Any]]) -> Schema:
    """Describe the parameters. An optional one is shown as one to leave out, though null is taken too."""
    fields = msgspec.structs.fields(kind)
    properties = {}
    for field in fields:
        schema = msgspec.json.schema(field.type)
        if field.default is None:
            options = [option for option in schema.pop("anyOf") if option != {"type": "null"}]
            schema |= options[0] if len(options) == 1 else {"anyOf": options}
        properties[field.name] = schema if field.required or not field.default else schema | {"default": field.default}
    required = [field.name for field in fields if field.required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


@cache
def repeatable(kind: type[Operation[Any]]) -> list[str]:
    """The parameters that take a list, which a command line or a URL gives by repeating them."""
    return [name for name, schema in parameters_schema(kind)["properties"].items() if takes_list(schema)]


def takes_list(schema: Schema) -> bool:
    """Whether a parameter is a list of texts. A list of anything is one JSON value."""
    return any(option.get("items", {}).get("type") == "string" for option in schema.get("anyOf", [schema]))


def result_schemas(kinds: Iterable[type[Operation[Any]]], ref_template: str) -> tuple[dict[str, Schema], Schema]:
    """Each result's schema by its command, and the definitions that those refer to."""
    forms = {kind.command: result_forms(result_type(kind)) for kind in kinds}
    types = [form for each in forms.values() for form in each]
    references, definitions = msgspec.json.schema_components(types, ref_template=ref_template)
    by_type = dict(zip(types, references, strict=True))
    schemas = {
        command: by_type[each[0]] if len(each) == 1 else {"anyOf": [by_type[form] for form in each]}
        for command, each in forms.items()
    }
    return schemas, definitions


def result_type(kind: type[Operation[Any]]) -> Any:
    """Load the type that an operation names as its result."""
    [name] = get_args(vars(kind)["__orig_bases__"][0])
    module, _, result = name.__forward_arg__.partition(".")
    return getattr(import_module(f"..{module}", kind.__module__), result)


def result_forms(answer: Any) -> list[Any]:
    """Split a result into two types if a field is one of two lists, which msgspec cannot describe."""
    fields = {field.name: field.type for field in msgspec.structs.fields(answer)}
    for name, annotation in fields.items():
        options = get_args(annotation)
        if isinstance(annotation, UnionType) and all(get_origin(option) is list for option in options):
            return [
                msgspec.defstruct(f"{answer.__name__}By{get_args(each)[0].__name__}", (fields | {name: each}).items())
                for each in options
            ]
    return [answer]
