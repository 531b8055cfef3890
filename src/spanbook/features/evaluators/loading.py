"""Read evaluators from a TOML file, a Python file or functions."""

import hashlib
import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from spanbook.errors import SpanbookError
from spanbook.features.evaluators import rules
from spanbook.features.evaluators.endpoint import Endpoint
from spanbook.features.evaluators.functions import ARGUMENTS, Function, find_function, load_module
from spanbook.features.evaluators.judge import Judge
from spanbook.features.evaluators.subject import Check, Evaluator
from spanbook.features.shared.parameters import Texts, as_texts
from spanbook.model.records import NOTE_SCORE, UNREADABLE_SCORE, VERDICT_SCORE
from spanbook.model.wording import key_advice
from spanbook.settings import explain_invalid, read_toml

Source = str | os.PathLike[str] | Callable[..., Any]
_Text = Annotated[str, Meta(min_length=1)]

_KINDS = ("function", "rubric", "must_call", "must_not_call", "order", "pattern", "forbidden_pattern", "schema")
_JUDGE_KEYS = {
    "endpoint", "model", "api", "key_env", "provider", "scale", "labels", "max_tokens", "structured_output",
    "parameters", "usd_per_day",
}  # fmt: skip
# The keys that change no result, and so not the version.
_UNVERSIONED = {
    "where", "sample", "timeout_seconds", "concurrency", "calls_per_minute", "usd_per_day", "key_env", "provider",
    "max_tokens",
}  # fmt: skip


class _Entry(Struct):
    """One [[evaluator]] of a file."""

    name: str
    version: _Text | int | None = None
    verdict: Literal["fail"] | bool | None = None
    where: Texts = []
    sample: Annotated[float, Meta(ge=0, le=1)] = 1
    timeout_seconds: Annotated[float, Meta(ge=0.001, le=3600)] | None = None
    concurrency: Annotated[int, Meta(ge=1, le=64)] | None = None
    calls_per_minute: Annotated[float, Meta(ge=0.001, le=10**9)] | None = None
    function: str = ""
    must_call: Texts = []
    must_not_call: Texts = []
    order: list[str] = []
    pattern: str = ""
    forbidden_pattern: str = ""
    schema: str | dict[str, Any] = ""
    rubric: _Text = ""
    endpoint: str = ""
    model: str = ""
    api: Literal["openai", "anthropic"] | None = None
    key_env: str | None = None
    provider: str | None = None
    scale: tuple[float, float] | None = None
    labels: Annotated[list[_Text], Meta(min_length=2)] = []
    max_tokens: Annotated[int, Meta(ge=1, le=10**6)] = 1024
    structured_output: bool = True
    parameters: dict[str, Any] = {}
    usd_per_day: Annotated[float, Meta(ge=0, le=10**6)] | None = None


def load_evaluators(sources: Source | Iterable[Source]) -> list[Evaluator]:
    """Load a TOML file, a Python file, `module:function`, a function, or several of these."""
    listed = [sources] if isinstance(sources, str | os.PathLike) or callable(sources) else sources
    evaluators: dict[str, Evaluator] = {}
    for evaluator in (each for source in listed for each in _load(source)):
        if evaluators.setdefault(evaluator.name, evaluator) is not evaluator:
            raise SpanbookError(f"two evaluators are named `{evaluator.name}`; their scores need different names")
    if not evaluators:
        raise SpanbookError("no evaluator was given")
    return list(evaluators.values())


def _load(source: Source) -> list[Evaluator]:
    if callable(source):
        name = getattr(source, "__name__", type(source).__name__)
        with _errors_at(f"the function {name}"):
            return [_from_function(name, Function(source))]
    path = os.fspath(source)
    if not os.path.exists(path) and re.fullmatch(r".+:\w+", path):
        with _errors_at(path):
            return [_from_function(path.rpartition(":")[2], find_function(path, os.getcwd()))]
    return _from_python(path) if path.lower().endswith(".py") else _from_toml(path)


def _from_python(path: str) -> list[Evaluator]:
    """Take each public function that the file itself defines."""
    with _errors_at(""):
        module = load_module(path, os.getcwd())
    evaluators = []
    for name, function in vars(module).items():
        is_own = callable(function) and getattr(function, "__module__", None) == module.__name__
        if is_own and not inspect.isclass(function) and not name.startswith("_"):
            with _errors_at(f"{path}, function `{name}`", "; begin a helper's name with _"):
                check = Function(function, (f"{path}:{name}", os.getcwd()))
                # Such as `main`, which must not be run once for each run.
                if not check.needs:
                    raise ValueError(f"it takes none of {', '.join(ARGUMENTS)}")
            with _errors_at(path):
                evaluators.append(_from_function(name, check))
    if not evaluators:
        raise SpanbookError(f"{path} defines no function whose name does not begin with _")
    return evaluators


def _from_function(name: str, function: Function) -> Evaluator:
    return Evaluator(_checked_name(name), _version(function.source), function)


def _from_toml(path: str) -> list[Evaluator]:
    document = read_toml(path)
    entries = document.pop("evaluator", [])
    if document:
        raise SpanbookError(f"{path} has an unknown key `{min(document)}`; begin each entry with [[evaluator]]")
    if not entries:
        raise SpanbookError(f"{path} holds no [[evaluator]]")
    evaluators = []
    for number, given in enumerate(entries if isinstance(entries, list) else [entries], 1):
        name = given.get("name") if isinstance(given, dict) else None
        with _errors_at(f"{path}, evaluator {number}" + (f" ({name})" if name else "")):
            table = msgspec.convert(given, dict[str, Any])
            evaluators.append(_from_table(table, os.path.dirname(os.path.abspath(path))))
    return evaluators


def _from_table(table: dict[str, Any], folder: str) -> Evaluator:
    kind = _kind_of(table)
    entry = msgspec.convert(table, _Entry, strict=False)
    is_judge, is_rule = kind == "rubric", kind not in ("rubric", "function")
    timeout_seconds = entry.timeout_seconds or (60 if is_judge else 30)
    if is_judge:
        check: Check = _judge(entry, timeout_seconds)
    else:
        with _errors_of_key(kind):
            if kind == "schema" and isinstance(entry.schema, str):
                entry.schema = table["schema"] = _read_schema(os.path.join(folder, entry.schema))
            check = _check(kind, getattr(entry, kind), folder)
    deciding = {key: value for key, value in table.items() if key not in _UNVERSIONED}
    source = msgspec.json.encode(deciding, order="sorted") + (check.source if isinstance(check, Function) else b"")
    # Keeping to one rule does not show that a run did its job.
    usual_verdict: bool | Literal["fail"] = "fail" if is_rule else not (entry.scale or entry.labels)
    return Evaluator(
        _checked_name(entry.name),
        _version(source) if entry.version is None else _checked_name(str(entry.version), "version"),
        check,
        usual_verdict if entry.verdict is None else entry.verdict,
        tuple(_stripped(entry.where)),
        entry.sample,
        timeout_seconds,
        entry.concurrency or (4 if is_judge else 1),
        entry.calls_per_minute,
        entry.usd_per_day,
    )


def _kind_of(table: dict[str, Any]) -> str:
    """Check an entry's keys, and return the one that says what it does."""
    for key in table:
        if key not in _Entry.__struct_fields__:
            advice = key_advice("key_env" if "key" in key.lower() else key, _Entry.__struct_fields__)
            raise ValueError(f"unknown key `{key}`; {advice}")
    kinds = [key for key in table if key in _KINDS]
    if len(kinds) > 1:
        raise ValueError(f"it has both `{kinds[0]}` and `{kinds[1]}`; make two evaluators of it")
    if not kinds:
        raise ValueError(f"it needs one of {', '.join(_KINDS)}")
    if kinds != ["rubric"] and (stray := _JUDGE_KEYS.intersection(table)):
        raise ValueError(f"`{min(stray)}` is only for a judge, which has a `rubric`")
    return kinds[0]


def _check(kind: str, value: Any, folder: str) -> Check:
    match kind:
        case "function":
            return find_function(value, folder)
        case "must_call":
            return rules.MustCall(_stripped(value))
        case "must_not_call":
            return rules.MustNotCall(_stripped(value))
        case "order":
            return rules.Order(value)
        case "schema":
            return rules.JsonSchema(value)
    return rules.Pattern(value, is_forbidden=kind == "forbidden_pattern")


def _judge(entry: _Entry, timeout_seconds: float) -> Judge:
    if not (entry.endpoint and entry.model):
        raise ValueError("a judge needs an `endpoint` and a `model`; there is no default, since runs' text goes there")
    endpoint = Endpoint(
        url=entry.endpoint.strip(),
        model=entry.model.strip(),
        api=entry.api,
        key_env=entry.key_env,
        provider=entry.provider,
        max_tokens=entry.max_tokens,
        timeout_seconds=timeout_seconds,
        structured_output=entry.structured_output,
        parameters=entry.parameters,
    )
    return Judge(endpoint, entry.rubric, entry.scale, entry.labels)


def _read_schema(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return msgspec.json.decode(file.read(), type=dict[str, Any])
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def _checked_name(name: str, what: str = "name") -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ValueError(f"its {what} must be one word of letters, digits, dots, dashes and _, unlike {name!r}")
    if name in (VERDICT_SCORE, NOTE_SCORE, UNREADABLE_SCORE):
        raise ValueError(f"the name `{name}` is Spanbook's own; choose another")
    return name


def _version(source: bytes) -> str:
    return hashlib.blake2b(source, digest_size=4).hexdigest()


def _stripped(given: Texts) -> list[str]:
    return [each.strip() for each in as_texts(given)]


@contextmanager
def _errors_at(place: str, advice: str = "") -> Iterator[None]:
    """Turn a ValueError in the block into a SpanbookError that begins with its place."""
    try:
        yield
    except ValueError as error:
        cause = explain_invalid(error)
        raise SpanbookError(f"{place}: {cause}{advice}" if place else cause) from None


@contextmanager
def _errors_of_key(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"`{key}`: {error}") from None
