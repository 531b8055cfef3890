"""Settings come from flags or `init` arguments, then the environment, then `spanbook.toml`."""

import os
import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from spanbook.errors import SpanbookError
from spanbook.model.records import DAY, HOUR, MINUTE, SECOND
from spanbook.model.wording import key_advice, nearest

FILE_NAME = "spanbook.toml"
# The value of `endpoint` that turns delivery off, whatever the OTEL_* variables say.
NO_ENDPOINT = "off"
DEFAULT_WORKSPACE = "default"


class Settings(msgspec.Struct, kw_only=True, frozen=True):
    # The workspace's own folder. That of `default` holds those of the others.
    home: str
    workspace: str = DEFAULT_WORKSPACE
    # The URL of a ClickHouse database, which then holds the data. The home keeps journals.
    store: str | None = None
    # The URL of a PostgreSQL database for keys, data sets and jobs, where several servers share them.
    control: str | None = None
    # The address of a server that answers in place of the store, and the key to give it.
    remote: str | None = None
    remote_key: str | None = None
    privacy: Literal["minimal", "standard"] = "standard"
    # `content` keeps messages, and `true` also the recording that a replay serves.
    record: bool | Literal["content"] = False
    # Whether the SDK delivers what `record` keeps.
    send_content: bool = False
    # The disk that a home's recorded content may take. Past it, programs and collectors keep no more.
    content_mb: float = 10240
    keep: tuple[str, ...] = ()
    scrub: dict[str, str] = {}
    key: str | None = None
    prices: str | None = None
    # Whether each web request, test, task and cell is a run. Unless it is set, that is so under `spanbook run` alone.
    auto_runs: bool | None = None
    # The hosts that outgoing requests may carry `traceparent` to.
    propagate: tuple[str, ...] = ()
    # An OTLP collector that the SDK delivers to, the disk that its queue may take, and how long an exit waits for it.
    endpoint: str | None = None
    queue_mb: float = 1024
    exit_seconds: float = 3
    read_token: str | None = None
    write_token: str | None = None
    allow_hosts: tuple[str, ...] = ()
    # The path under which a proxy serves the server, and the addresses whose forwarded headers are believed.
    path_prefix: str | None = None
    trusted_proxies: tuple[str, ...] = ()
    # The table for signing in through OpenID Connect. The server checks it, so that a mistake stops nothing else.
    oidc: Any = None
    # The spans and logs a second that a server takes for a workspace.
    rate_limit: float | None = None
    # The shares of runs whose detail is kept: by trace id alone, and of those that tail sampling finds ordinary.
    head_sample: float = 1
    tail_sample: float = 1
    tail_wait: str = "30m"
    tail_slow: str | None = None
    tail_releases: tuple[str, ...] = ()
    # The age at which each layer is deleted.
    retain_content: str | None = None
    retain_detail: str | None = None
    retain_summaries: str | None = None
    retain_audit: str | None = None
    # The tools that `triage` takes to change something, and to only read. `*` matches anything.
    write_tools: tuple[str, ...] = ()
    read_tools: tuple[str, ...] = ()
    # Which way each score is better. A label is NAME=LABEL.
    higher_is_better: tuple[str, ...] = ()
    lower_is_better: tuple[str, ...] = ()
    neutral_scores: tuple[str, ...] = ()


_NAMES = Settings.__struct_fields__
_PATHS = ("home", "prices")
_LISTS = tuple(name for name, kind in Settings.__annotations__.items() if kind == tuple[str, ...])
_SHARES = ("head_sample", "tail_sample")
_AGES = ("tail_wait", "tail_slow", "retain_content", "retain_detail", "retain_summaries", "retain_audit")
# What a workspace's own file may set.
_OF_WORKSPACE = (
    *("store", "privacy", "record", "content_mb", "keep", "scrub", "key", "prices", "rate_limit"),
    *("tail_releases", "write_tools", "read_tools", *_SHARES, *_AGES),
)
_AGE_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_VARIABLES = {f"SPANBOOK_{name.upper()}": name for name in _NAMES if name not in ("scrub", "oidc")}
_SWITCH_WORDS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
_SWITCHES: dict[str, Mapping[str, object]] = {
    "record": {**_SWITCH_WORDS, "content": "content"},
    "send_content": _SWITCH_WORDS,
    "auto_runs": _SWITCH_WORDS,
}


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
    # A folder that is named outright is meant, whatever server the other settings name.
    if values.get("remote") in ("", "off") or (given.get("home") is not None and given.get("remote") is None):
        values["remote"] = None
    workspace = values.pop("workspace", DEFAULT_WORKSPACE)
    flags = {name: values[name] for name in _OF_WORKSPACE if given.get(name) is not None}
    return in_workspace(_parse(values), str(workspace), **flags)


def in_workspace(server: Settings, name: str, **given: Any) -> Settings:
    """Give a workspace's settings: those `given`, then those of the file in its folder, then the server's."""
    if (name := workspace_name(name)) == server.workspace:
        return server
    home = os.path.join(workspaces_folder(server), name)
    values = msgspec.structs.asdict(server) | {"home": home, "workspace": name}
    if server.store is not None:
        address, mark, options = server.store.partition("?")
        values["store"] = f"{address.rstrip('/')}__{name}{mark}{options}"
    if server.key is not None:
        from hashlib import sha256

        values["key"] = sha256(f"{name} {server.key}".encode(errors="replace")).hexdigest()
    own = _from_file(path) if os.path.isfile(path := os.path.join(home, FILE_NAME)) else {}
    if shared := sorted(own.keys() - _OF_WORKSPACE):
        raise SpanbookError(f"`{shared[0]}` is the same for every workspace, so {path} cannot set it")
    if str(own.get("privacy")).strip().lower() == "minimal":
        values["record"] = False
    try:
        return _parse(values | own | given)
    except SpanbookError as error:
        raise SpanbookError(f"in {path}, {error}") from None


def workspace_name(text: str) -> str:
    if not is_workspace_name(name := text.strip().lower()):
        raise SpanbookError(f"{text!r} is no name for a workspace; use up to 40 letters, digits, _ and -")
    return name


def is_workspace_name(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", text) is not None


def server_home(settings: Settings) -> str:
    """The home of the workspace `default`."""
    is_default = settings.workspace == DEFAULT_WORKSPACE
    return settings.home if is_default else os.path.dirname(os.path.dirname(settings.home))


def workspaces_folder(settings: Settings) -> str:
    return os.path.join(server_home(settings), "workspaces")


def refuse_if_remote(settings: Settings, action: str = "this") -> None:
    """Refuse what only a local store can do, since its answer would pass for the server's."""
    if settings.remote is not None:
        raise SpanbookError(
            f"{action} does not work with a remote server; do it on the server's machine or, for this machine's own "
            "store, add `--remote off` or unset SPANBOOK_REMOTE"
        )


def in_folder(settings: Settings, home: str) -> Settings:
    """Point settings at an embedded store in another folder, which shares nothing with theirs."""
    return msgspec.structs.replace(
        settings, home=home, workspace=DEFAULT_WORKSPACE, store=None, control=None, remote=None
    )


def _parse(values: dict[str, Any]) -> Settings:
    for name in ("endpoint", "store", "control", "rate_limit", *_AGES):
        if values.get(name) == "":
            del values[name]
    if isinstance(level := values.get("privacy"), str):
        values["privacy"] = level.strip().lower()
        if values["privacy"] not in ("minimal", "standard"):
            raise SpanbookError(f"the setting `privacy` is standard or minimal, not {level!r}")
    for name, words in _SWITCHES.items():
        if isinstance(word := values.get(name), str):
            if (meant := words.get(word.strip().lower())) is None:
                choices = "true, false or content" if "content" in words else "true or false"
                raise SpanbookError(f"the setting `{name}` is {choices}, not {word!r}")
            values[name] = meant
    for name in _SHARES:
        if isinstance(text := values.get(name), str) and (percent := re.fullmatch(r"(\d*\.?\d+) ?%", text)):
            values[name] = float(percent[1]) / 100
    try:
        settings = msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise SpanbookError(f"a setting is wrong: {explain_invalid(error)}") from None
    _check(settings)
    return settings


def has_endpoint(settings: Settings) -> bool:
    """Whether the SDK may have somewhere to deliver to, and so must load the code for it."""
    if settings.endpoint is not None:
        return settings.endpoint != NO_ENDPOINT
    return any(os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}ENDPOINT") for signal in ("", "TRACES_", "LOGS_"))


def content_level(settings: Settings) -> str:
    """What is kept of content: `minimal` (no fingerprint either), `off`, `content`, or `all` with the recording."""
    if settings.record:
        return "all" if settings.record is True else "content"
    return "minimal" if settings.privacy == "minimal" else "off"


def age_ns(text: str) -> int | None:
    """Parse an age such as `90m` or `7d`. None if the text is not one."""
    age = re.fullmatch(r"(\d{1,6})([smhdw])", text)
    return int(age[1]) * _AGE_UNITS[age[2]] if age else None


def read_toml(path: str) -> dict[str, Any]:
    return parse_toml(read_toml_text(path), path)


def read_toml_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError:
        raise SpanbookError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except OSError as error:
        raise SpanbookError(f"cannot read {path}: {error.strerror}") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SpanbookError(f"{source} is not valid TOML: {error}{_pasted_character(text, str(error))}") from None


def explain_invalid(error: Exception) -> str:
    """Give an error's message, with the path that msgspec puts in it written as a plain key."""
    return str(error).replace(" - at `$.", " for `")


def _pasted_character(text: str, error: str) -> str:
    """Names a no-break space or a curly quote at the error's place, which an editor hardly shows."""
    import unicodedata

    if place := re.search(r"line (\d+), column (\d+)", error):
        character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not character.isascii():
            return f"; retype the {unicodedata.name(character, 'character').lower()} there"
    return ""


def _from_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for variable in [name for name in os.environ if name.startswith("SPANBOOK_")]:
        name, text = _VARIABLES.get(variable), os.environ[variable].strip()
        if name is None:
            _refuse_misspelt(variable)
        elif not text:
            continue
        elif name in _LISTS:
            values[name] = [item.strip() for item in text.split(",") if item.strip()]
        else:
            values[name] = text
    return values


def _refuse_misspelt(variable: str) -> None:
    # Only near misses: Kubernetes, for one, invents SPANBOOK_* variables for a service of that name.
    if meant := nearest(variable.removeprefix("SPANBOOK_").lower(), _VARIABLES.values()):
        raise SpanbookError(f"unknown setting {variable}; did you mean SPANBOOK_{meant.upper()}?")


def _from_file(path: str) -> dict[str, Any]:
    values = read_toml(path)
    for name, value in values.items():
        if name not in _NAMES:
            raise SpanbookError(f"unknown setting `{name}` in {path}; {key_advice(name, _NAMES)}")
        if name in _PATHS and isinstance(value, str):
            values[name] = os.path.join(os.path.dirname(path), os.path.expanduser(value))
    return values


def _check(settings: Settings) -> None:
    # The value is not repeated, since it may hold a password.
    if settings.store is not None and not settings.store.lower().startswith(("clickhouse://", "clickhouses://")):
        raise SpanbookError(
            "the setting `store` (SPANBOOK_STORE) is a URL such as clickhouse://user:password@host:8123/database, "
            "or clickhouses:// for TLS; a folder is named with SPANBOOK_HOME"
        )
    if settings.control is not None and not settings.control.startswith(("postgresql://", "postgres://")):
        raise SpanbookError("the setting `control` (SPANBOOK_CONTROL) is a URL such as postgresql://user@host/database")
    if settings.record and settings.privacy == "minimal":
        raise SpanbookError("`record` keeps content, which `privacy = minimal` forbids; turn one of them off")
    if settings.key is not None and len(settings.key) < 16:
        raise SpanbookError("the setting `key` (SPANBOOK_KEY) must be at least 16 characters long")
    for name in _SHARES:
        if not 0 <= getattr(settings, name) <= 1:
            raise SpanbookError(f"the setting `{name}` is a share from 0 to 1, such as 0.05 or 5%")
    for name in _AGES:
        if (text := getattr(settings, name)) is not None and age_ns(text) is None:
            raise SpanbookError(f"the setting `{name}` is an age such as 45s, 90m, 12h, 30d or 8w, not {text!r}")
    for name in ("queue_mb", "content_mb"):
        if not 1 <= getattr(settings, name) < 10**9:
            raise SpanbookError(f"the setting `{name}` must be at least 1")
    if settings.rate_limit is not None and not 0 < settings.rate_limit < 10**9:
        raise SpanbookError("the setting `rate_limit` is a number of spans and logs a second, above 0")
    if not 0 <= settings.exit_seconds <= 3600:
        raise SpanbookError("the setting `exit_seconds` must be from 0 to 3600")
    for name, pattern in settings.scrub.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise SpanbookError(f"the scrub rule `{name}` needs a name of lower-case letters, digits and _")
        try:
            matches_nothing = re.compile(pattern).fullmatch("")
        except re.error as error:
            raise SpanbookError(f"the scrub rule `{name}` is not a regular expression: {error}") from None
        if matches_nothing:
            raise SpanbookError(f"the scrub rule `{name}` matches empty text; make it more specific")
