"""Settings come from flags or `init` arguments, then the environment, then `spanbook.toml`."""

import os
import re
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from spanbook.errors import SpanbookError

FILE_NAME = "spanbook.toml"


class Settings(msgspec.Struct, kw_only=True, frozen=True):
    home: str
    privacy: Literal["minimal", "standard"] = "standard"
    record: bool = False
    keep: tuple[str, ...] = ()
    scrub: dict[str, str] = {}
    key: str | None = None
    prices: str | None = None
    # The hosts that outgoing requests may carry `traceparent` to.
    propagate: tuple[str, ...] = ()
    # An OTLP collector that the SDK delivers to.
    endpoint: str | None = None


_NAMES = Settings.__struct_fields__
_PATHS = ("home", "prices")
_VARIABLES = {f"SPANBOOK_{name.upper()}": name for name in _NAMES if name != "scrub"}
_SWITCH_WORDS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def load_settings(**given: Any) -> Settings:
    """Merge every source. An argument of None counts as not given."""
    values = _from_environment() | {name: value for name, value in given.items() if value is not None}
    for name in _PATHS:
        if name in values:
            values[name] = os.path.abspath(os.path.expanduser(values[name]))
    if os.path.isfile(FILE_NAME):
        values = _from_file(os.path.abspath(FILE_NAME)) | values
    if "home" not in values:
        import platformdirs

        values["home"] = platformdirs.user_data_dir("spanbook", appauthor=False)
    if os.path.isfile(in_store := os.path.join(values["home"], FILE_NAME)):
        values = _from_file(in_store) | values
    try:
        settings = msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise SpanbookError(f"a setting is wrong: {explain_invalid(error)}") from None
    _check(settings)
    return settings


def read_toml(path: str) -> dict[str, Any]:
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except UnicodeDecodeError:
        raise SpanbookError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SpanbookError(f"{path} is not valid TOML: {error}") from None
    except OSError as error:
        raise SpanbookError(f"cannot read {path}: {error.strerror}") from None


def explain_invalid(error: msgspec.ValidationError) -> str:
    return str(error).replace(" - at `$.", " for `")


def _from_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for variable in [name for name in os.environ if name.startswith("SPANBOOK_")]:
        name, text = _VARIABLES.get(variable), os.environ[variable].strip()
        if name is None:
            _refuse_misspelt(variable)
        elif not text:
            continue
        elif name in ("keep", "propagate"):
            values[name] = [item.strip() for item in text.split(",") if item.strip()]
        elif name == "record":
            values[name] = _SWITCH_WORDS.get(text.lower(), text)
        else:
            values[name] = text
    return values


def _refuse_misspelt(variable: str) -> None:
    # Only near misses: Kubernetes, for one, invents SPANBOOK_* variables for a service of that name.
    if meant := _closest(variable.removeprefix("SPANBOOK_").lower(), _VARIABLES.values()):
        raise SpanbookError(f"unknown setting {variable}; did you mean SPANBOOK_{meant.upper()}?")
    if variable == "SPANBOOK_STORE" and os.environ[variable]:
        raise SpanbookError("SPANBOOK_STORE is set, but this version has only the embedded store; unset it")


def _closest(name: str, names: Iterable[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(name, list(names), n=1, cutoff=0.75)), None)


def _from_file(path: str) -> dict[str, Any]:
    values = read_toml(path)
    for name, value in values.items():
        if name not in _NAMES:
            meant = _closest(name.lower(), _NAMES)
            mend = f"did you mean `{meant}`?" if meant else f"the settings are {', '.join(_NAMES)}"
            raise SpanbookError(f"unknown setting `{name}` in {path}; {mend}")
        if name in _PATHS and isinstance(value, str):
            values[name] = os.path.join(os.path.dirname(path), os.path.expanduser(value))
    return values


def _check(settings: Settings) -> None:
    if settings.record and settings.privacy == "minimal":
        raise SpanbookError("`record` keeps content, which `privacy = minimal` forbids; turn one of them off")
    if settings.key is not None and len(settings.key) < 16:
        raise SpanbookError("the setting `key` (SPANBOOK_KEY) must be at least 16 characters long")
    for name, pattern in settings.scrub.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise SpanbookError(f"the scrub rule `{name}` needs a name of lower-case letters, digits and _")
        try:
            matches_nothing = re.compile(pattern).fullmatch("")
        except re.error as error:
            raise SpanbookError(f"the scrub rule `{name}` is not a regular expression: {error}") from None
        if matches_nothing:
            raise SpanbookError(f"the scrub rule `{name}` matches empty text; make it more specific")
