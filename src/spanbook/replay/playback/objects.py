"""Recorded results and exceptions as objects again. No constructor of the program's runs, and nothing is unpickled."""

import base64
import datetime
import decimal
import enum
import pathlib
import sys
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NoReturn, get_args

import msgspec

from spanbook.privacy.placeholders import TYPE_KEY
from spanbook.replay.recording.objects import DEFAULT_FACTORIES, HTTPX
from spanbook.sdk.stack import module_of

# Stops the replay, given the name of a type that could not be kept.
Unusable = Callable[[str], NoReturn]

_TEXT_TYPES = (float, complex, decimal.Decimal, uuid.UUID, pathlib.PurePath)
_DATE_TYPES = (datetime.date, datetime.time)


def decode_object(value: Any, unusable: Unusable) -> Any:
    if isinstance(value, list):
        return [decode_object(item, unusable) for item in value]
    if not isinstance(value, dict):
        return value
    parts = {key: decode_object(item, unusable) for key, item in value.items()}
    if TYPE_KEY not in parts:
        return parts
    form, module, name = parts[TYPE_KEY]
    if form == "opaque":
        return _opaque(name, unusable)
    try:
        return _build(form, _find_class(module, name), parts)
    except Exception:
        return _like_exception(name, parts) if form == "exception" else _opaque(name, unusable)


def _build(form: str, kind: Any, parts: dict[str, Any]) -> Any:
    """Build an object from its recorded form. The class is checked, so a recording cannot name any function."""
    fields, items, text = parts.get("fields", {}), parts.get("items", []), parts.get("text", "")
    if form == "exception" and issubclass(kind, BaseException):
        return _exception(kind, parts)
    if form == "invalid":
        return _validation_error(parts["title"], items)
    if form == "enum" and issubclass(kind, enum.Enum):
        return kind(parts["value"])
    if form == "pydantic" and hasattr(kind, "model_construct"):
        state = {"__dict__": fields, "__pydantic_fields_set__": set(parts["given"])}
        # A root model has these as constants of its class.
        hidden = {f"__pydantic_{name}__": parts[name] for name in ("extra", "private")}
        state |= {name: value for name, value in hidden.items() if value or getattr(kind, name) is not None}
        return _with_attributes(object.__new__(kind), state)
    if (form == "struct" and issubclass(kind, msgspec.Struct)) or (form == "httpx" and _is_message(kind)):
        return kind(**fields)
    if form == "namedtuple":
        return tuple.__new__(kind, fields.values())
    if form in ("mapping", "collection"):
        contents = [(key, *held.values()) for key, held in items] if form == "mapping" else items
        base = next(each for each in kind.__mro__ if each.__module__ in ("builtins", "collections"))
        made = base.__new__(kind, contents)
        if issubclass(base, dict):
            base.update(made, dict(contents))
            if "default" in parts:
                made.default_factory = DEFAULT_FACTORIES[parts["default"]]
        elif issubclass(base, list | set):
            base.__init__(made, contents)
        return made
    if form == "deque":
        return deque(items, parts["limit"])
    if form in ("utf8", "base64") and kind in (bytes, bytearray):
        return kind(text.encode() if form == "utf8" else base64.b64decode(text))
    if form == "iso" and issubclass(kind, _DATE_TYPES):
        moment = kind.fromisoformat(text)
        return moment.astimezone(import_module("zoneinfo").ZoneInfo(parts["zone"])) if parts["zone"] else moment
    if form == "timedelta":
        return datetime.timedelta(*items)
    if form == "text" and (issubclass(kind, _TEXT_TYPES) or kind.__module__ == "pydantic.networks"):
        return kind(text)
    if form == "secret" and kind.__module__.startswith("pydantic."):
        return kind(parts["secret"])
    if form == "object" and not hasattr(kind, "__del__"):
        return SimpleNamespace(**fields) if kind is SimpleNamespace else _with_attributes(object.__new__(kind), fields)
    raise TypeError(form)


def _is_message(kind: type) -> bool:
    return kind.__module__ in HTTPX and kind.__name__ in ("Request", "Response")


def _exception(kind: Any, parts: dict[str, Any]) -> BaseException:
    base = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    error: BaseException = base.__new__(kind, *parts["args"])
    base.__init__(error, *parts["args"])
    vars(error).update(parts["fields"])
    return error


def _validation_error(title: str, errors: list[dict[str, Any]]) -> Any:
    core = import_module("pydantic_core")
    for error in errors:
        if error["type"] not in get_args(core.core_schema.ErrorType):
            error["type"] = core.PydanticCustomError(error["type"], error["msg"])
    return core.ValidationError.from_exception_data(title, errors)


def _like_exception(name: str, parts: dict[str, Any]) -> BaseException:
    """Build a lookalike of an exception whose class is gone, or that only its own library can make."""
    error: BaseException = type(name.rpartition(".")[2], (Exception,), {})(parts["text"])
    vars(error).update(parts["fields"])
    return error


def _with_attributes(made: Any, attributes: dict[str, Any]) -> Any:
    for name, value in attributes.items():
        object.__setattr__(made, name, value)
    return made


def _find_class(module: str, name: str) -> type:
    """Find a recorded class, even if its script is now a module, it is local, or only the tool imported it."""
    kind = _in_module(module, name) or _among_all_classes(module, name)
    if kind is None and not module.endswith("__main__"):
        import_module(module)
        kind = _in_module(module, name)
    if kind is None:
        raise LookupError(name)
    return kind


def _in_module(module: str, name: str) -> type | None:
    with suppress(KeyError, AttributeError):
        if isinstance(found := reduce(getattr, name.split("."), sys.modules[module]), type):
            return found
    return None


def _among_all_classes(module: str, name: str) -> type | None:
    found, seen = None, set()
    pending: list[type] = [object]
    for kind in pending:
        if id(kind) not in seen:
            seen.add(id(kind))
            pending += type.__subclasses__(kind)
            if kind.__qualname__ == name and (module == kind.__module__ or "__main__" in (module, kind.__module__)):
                found = kind
    return found


def _opaque(name: str, unusable: Unusable) -> Any:
    """Build a placeholder for an object that was not recorded. It can be passed along; using it stops the replay."""

    def refuse(*arguments: Any) -> NoReturn:
        unusable(name)

    def get(self: Any, attribute: str) -> Any:
        # Spanbook and frameworks probe values for their protocols.
        if attribute.startswith("_") or module_of(sys._getframe(1)).startswith("spanbook."):
            raise AttributeError(attribute)
        unusable(name)

    used = ("iter", "next", "aiter", "anext", "await", "call", "enter", "exit", "getitem", "len", "str")
    members = {f"__{each}__": refuse for each in used} | {"__getattr__": get, "__bool__": lambda self: True}
    return type(name, (), members | {"__qualname__": name})()
