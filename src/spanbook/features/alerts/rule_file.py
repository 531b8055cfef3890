"""Read the TOML file of rules and receivers. Whatever is wrong in it is named with its line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, tzinfo
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.features.alerts.receivers import Receiver, check_url
from spanbook.features.alerts.rules import CHECKS_FAIL, Budget, NewFailureMode, NewIncident, Objective, Rule, parse_age
from spanbook.features.releases.tasks import Task, task_in
from spanbook.features.shared.time_zones import parse_zone
from spanbook.model.wording import key_advice, listed
from spanbook.settings import (
    DEFAULT_WORKSPACE,
    Settings,
    explain_invalid,
    in_workspace,
    parse_toml,
    read_toml_text,
    workspace_name,
)
from spanbook.storage.workspaces import check_workspace

MOST_BYTES = 1024 * 1024
MOST_RULES = 500
# `task` is what `diagnose` writes for `gate`.
_RULES: dict[str, type[Rule]] = {
    "objective": Objective,
    "task": Objective,
    "budget": Budget,
    "incident": NewIncident,
    "failure_mode": NewFailureMode,
}
_SETTINGS = ("workspace", "link", "tz", "every", "resolve_after")
_HEADER = re.compile(r"""\s*\[\[?\s*["']?([\w-]+)["']?\s*\]""")
_KEY = re.compile(r"""\s*["']?([\w-]+)["']?\s*[=.]""")


class RuleFile(Struct, kw_only=True):
    rules: list[Rule] = []
    receivers: dict[str, Receiver] = {}
    workspace: str | None = None
    # Where people reach the pages.
    link: str | None = None
    # Not the machine's, or servers in two zones would disagree on a budget's day.
    zone: tzinfo = UTC
    every_ns: int = parse_age("every", "15s")
    # A value that hovers at its limit is one alert, not many.
    resolve_after_ns: int = parse_age("resolve_after", "1m")

    def watched(self, settings: Settings) -> Settings:
        """Give the settings of the workspace that the rules are about."""
        if settings.workspace not in (self.workspace or settings.workspace, DEFAULT_WORKSPACE):
            raise SpanbookError(f"the rules watch the workspace {self.workspace}, but this is {settings.workspace}")
        check_workspace(watched := in_workspace(settings, self.workspace or settings.workspace))
        return watched

    def link_from(self, address: str, settings: Settings) -> str:
        """Give the address of the workspace's pages, from the server's own unless the file has a `link`."""
        return (self.link or address) + ("" if settings.workspace == DEFAULT_WORKSPACE else f"/w/{settings.workspace}")


def read_rule_file(path: str, *, with_secrets: bool = False) -> RuleFile:
    return parse_rule_file(read_toml_text(path), path, with_secrets=with_secrets)


def parse_rule_file(text: str, source: str, *, with_secrets: bool = False) -> RuleFile:
    """Check the whole file. `with_secrets` also checks the variables that its receivers name."""
    if len(text) > MOST_BYTES:
        raise SpanbookError(f"{source} is over {MOST_BYTES:,} characters, which is too long for rules")
    document, lines, file = parse_toml(text, source), _Lines(text, source), RuleFile()
    for name, value in document.items():
        if name not in (*_RULES, "receiver"):
            with lines.locating_errors(name, 0):
                _set(file, name, value)
    for number, entry in enumerate(_entries(document, "receiver")):
        with lines.locating_errors("receiver", number):
            _add_receiver(file, _converted(entry, Receiver), with_secrets)
    for table in filter(_RULES.__contains__, document):
        for number, entry in enumerate(_entries(document, table)):
            with lines.locating_errors(table, number):
                _add_rule(file, _rule(_RULES[table], entry))
    if not file.rules:
        raise SpanbookError(f"{source} holds no [[objective]], [[budget]], [[incident]] or [[failure_mode]]")
    return file


def _entries(document: dict[str, Any], table: str) -> list[Any]:
    entries = document.get(table, [])
    return entries if isinstance(entries, list) else [entries]


def _set(file: RuleFile, name: str, value: object) -> None:
    if name not in _SETTINGS:
        known = (*_RULES, "receiver", *_SETTINGS)
        raise ValueError(f"unknown key `{name}`; {key_advice(name, known)}")
    if not isinstance(value, str):
        raise ValueError(f"`{name}` takes text in quotes")
    if name == "link":
        check_url("link", file_link := value.strip().rstrip("/"))
        if "?" in file_link or "#" in file_link:
            raise ValueError("`link` is the address of the first page, with no ? or token after it")
        file.link = file_link
    elif name == "workspace":
        file.workspace = workspace_name(value)
    elif name == "tz":
        file.zone = parse_zone(value.strip())
    elif name == "every":
        file.every_ns = parse_age(name, value)
    else:
        file.resolve_after_ns = parse_age(name, value, least="0s")


def _add_receiver(file: RuleFile, receiver: Receiver, with_secrets: bool) -> None:
    if file.receivers.setdefault(receiver.name, receiver) is not receiver:
        raise ValueError(f"an earlier receiver is also called {receiver.name!r}; give each its own `name`")
    if with_secrets:
        receiver.secrets()


def _add_rule(file: RuleFile, rule: Rule) -> None:
    if any(rule.id == other.id for other in (*file.rules, CHECKS_FAIL)):
        raise ValueError(f"another rule is also called {rule.id!r}; give each its own `id`")
    if strangers := [name for name in rule.receiver_names() if name not in file.receivers]:
        known = listed(list(file.receivers), 10) or "none"
        raise ValueError(f"`to` names {strangers[0]!r}, which is no receiver; the file has {known}")
    if len(file.rules) == MOST_RULES:
        raise ValueError(f"a file can have at most {MOST_RULES} rules")
    file.rules.append(rule)


def _rule(kind: type[Rule], entry: object) -> Rule:
    if kind is not Objective or not isinstance(entry, dict):
        return _converted(entry, kind)  # type: ignore[no-any-return]
    own = [name for name in Objective.__struct_fields__ if name != "task"]
    _check_keys(entry, [*own, *Task.__struct_fields__])
    task = task_in({name: value for name, value in entry.items() if name in Task.__struct_fields__})
    if task.is_relative and not task.baseline:
        raise ValueError("`max_fall` and `max_rise` need a release as `baseline`")
    given = {name: value for name, value in entry.items() if name in own}
    return msgspec.convert(given | {"task": task}, Objective, strict=False)


def _converted(entry: object, kind: type[Struct]) -> Any:
    if isinstance(entry, dict):
        _check_keys(entry, list(kind.__struct_fields__))
    return msgspec.convert(entry, kind, strict=False)


def _check_keys(entry: dict[str, Any], known: list[str]) -> None:
    for name in entry:
        if name in _SETTINGS:
            raise ValueError(f"`{name}` is for the whole file, so it goes above the first [[table]]")
        if name not in known:
            raise ValueError(f"unknown key `{name}`; {key_advice(name, known)}")


class _Lines:
    """Finds where an entry or one of its keys is written, which `tomllib` does not say."""

    def __init__(self, text: str, source: str) -> None:
        self._source = source
        # For each name at the top: the line of each of its entries, under "", and the lines of that entry's keys.
        self._entries: dict[str, list[dict[str, int]]] = {}
        keys = None
        for number, line in enumerate(text.split("\n"), 1):
            if header := _HEADER.match(line):
                self._entries.setdefault(header[1], []).append(keys := {"": number})
            elif (key := _KEY.match(line)) and keys is None:
                self._entries.setdefault(key[1], []).append({"": number})
            elif key and keys is not None:
                keys.setdefault(key[1], number)

    def _place(self, table: str, number: int, words: list[str]) -> str:
        """Name the line of the first of `words` that is a key of the entry, or else the entry's own line."""
        if not (entries := self._entries.get(table)):
            return self._source
        keys = entries[min(number, len(entries) - 1)]
        return f"{self._source}, line {next((keys[word] for word in words if word in keys), keys[''])}"

    @contextmanager
    def locating_errors(self, table: str, number: int) -> Iterator[None]:
        """Put the file and line of an entry before the message of an error in the block."""
        try:
            yield
        except (ValueError, SpanbookError) as error:
            cause = explain_invalid(error)
            words = re.findall(r"`([\w-]+)", cause) + re.findall(r"\w+", cause)
            raise SpanbookError(f"{self._place(table, number, words)}: {cause}") from None
