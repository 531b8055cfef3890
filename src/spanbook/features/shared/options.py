"""How a feature adds its commands. An operation's flags are made from its parameters."""

import argparse
from collections.abc import Callable, Collection
from typing import Any, NoReturn, TypeVar

from spanbook.errors import SpanbookError
from spanbook.features.shared.operation import Operation
from spanbook.features.shared.schemas import Schema, parameters_schema, takes_list
from spanbook.features.shared.time_zones import parse_zone, zone_name
from spanbook.settings import Settings, load_settings, refuse_if_remote

T = TypeVar("T", bound=Operation[Any])
Options = argparse.Namespace
Handler = Callable[[Options], int | None]

_METAVARS = {"since": "TIME", "until": "TIME", "where": "NAME=VALUE", "by": "FIELD,...", "limit": "N", "offset": "N"}
# The exit code of a check, diff, replay or gate that fails.
FOUND_A_PROBLEM = 1


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SpanbookError(f"{message}; see `{self.prog} --help`")


class Commands:
    def __init__(self, parser: Parser, chosen: str | None) -> None:
        """If a command is `chosen`, the other operations are spared the making of their flags."""
        self.subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
        self._chosen = chosen

    def add_operation(
        self, kind: type[Operation[Any]], handler: Handler, *, files: Collection[str] = (), own: Collection[str] = ()
    ) -> argparse.ArgumentParser:
        """Add an operation's command. `files` may also name a file here, and the caller adds the `own` ones itself."""
        parser = self.add(kind.words()[-1], handler, summary=kind.description())
        parser.set_defaults(operation=kind)
        if self._chosen in (None, kind.words()[0]):
            add_parameters(parser, kind, files=files, own=own)
        return parser

    def add_group(self, name: str, summary: str) -> "Commands":
        """Add a command that has commands of its own, such as `dataset`."""
        group = Commands(self.subparsers.add_parser(name, help=summary, description=summary), self._chosen)
        group.subparsers.required = True
        return group

    def add(
        self, name: str, handler: Handler, *, uses_store: bool = True, reports: bool = True, summary: str = ""
    ) -> argparse.ArgumentParser:
        """Add a command. The handler's docstring, if it has one, is the help."""
        summary = (handler.__doc__ or summary).strip()
        parser = self.subparsers.add_parser(name, help=summary.partition("\n")[0], description=summary)
        parser.set_defaults(handler=handler)
        if reports:
            parser.add_argument("--json", action="store_true", help="print one JSON object")
            zone = "the zone for printed times, and for times in files that have none"
            parser.add_argument("--tz", type=parse_zone, metavar="ZONE", help=zone)
        if uses_store:
            parser.add_argument("--home", metavar="FOLDER", help="the store (default: SPANBOOK_HOME)")
            parser.add_argument("--workspace", metavar="NAME", help="a workspace of that store")
            parser.add_argument("--remote", metavar="URL", help="ask this server, with the key in SPANBOOK_REMOTE_KEY")
            parser.add_argument("--prices", metavar="FILE", help="your price file, which the store then remembers")
        return parser


def add_parameters(
    parser: argparse.ArgumentParser,
    kind: type[Operation[Any]],
    *,
    files: Collection[str] = (),
    own: Collection[str] = (),
) -> None:
    """Add an argument for each parameter. They stay text, and `parse_options` checks them as every interface does."""
    described = parameters_schema(kind)
    for name, schema in described["properties"].items():
        # Every command has --tz.
        if name == "tz" or name in own:
            continue
        flag, meaning = f"--{name.replace('_', '-')}", _help(schema, name in files)
        metavar = schema.get("title") or _METAVARS.get(name, name.upper())
        if name in described["required"]:
            parser.add_argument(name, metavar=metavar, help=meaning)
        elif name == "run":
            parser.add_argument(name, nargs="?", metavar=metavar, help=meaning)
        elif schema.get("type") == "boolean":
            parser.add_argument(flag, action="store_true", help=meaning)
        else:
            parser.add_argument(flag, action="append" if takes_list(schema) else "store", metavar=metavar, help=meaning)


def _help(schema: Schema, takes_file: bool) -> str:
    remarks = (
        schema.get("description"),
        takes_file and "or a file",
        "enum" in schema and f"one of {', '.join(schema['enum'])}",
        "default" in schema and f"default: {schema['default']}",
    )
    return "; ".join(each for each in remarks if each).replace("%", "%%")


def parse_options(kind: type[T], options: Options, **replaced: Any) -> T:
    """Make the operation that the command line asks for."""
    given = vars(options) | {"tz": options.tz and zone_name(options.tz)} | replaced
    return kind.parse({name: given[name] for name in kind.__struct_fields__ if given[name] is not None}, from_text=True)


def add_record_options(parser: argparse.ArgumentParser, everything: str) -> None:
    """Add `--record` and `--record=content`. An optional value would swallow the path or command that follows."""
    parser.add_argument("--record", action="store_true", default=None, help=everything)
    only = "keep prompts, answers and tools' results, scrubbed, and nothing for replay"
    parser.add_argument("--record=content", dest="record", action="store_const", const="content", help=only)


def without_record_value(options: Options, words: list[str], is_meant: Callable[[str], object]) -> list[str]:
    """Read `--record content` as `--record=content`, unless a path or command of that name `is_meant`."""
    if options.record is True and words[:1] == ["content"] and not is_meant("content"):
        options.record = "content"
        return words[1:]
    return words


def settings_from(options: Options, **replaced: Any) -> Settings:
    """Give the settings of the local store, or refuse if a server is meant."""
    refuse_if_remote(settings := _load(options, **replaced))
    return settings


def remote_settings(options: Options) -> Settings | None:
    """Give the settings if they name a server to ask."""
    if (settings := _load(options)).remote is None:
        return None
    for name in ("home", "prices"):
        if getattr(options, name) is not None:
            refuse_if_remote(settings, f"--{name}")
    return settings


def _load(options: Options, **replaced: Any) -> Settings:
    given = {name: getattr(options, name, None) for name in ("home", "workspace", "remote", "prices", "record", "keep")}
    return load_settings(**given | replaced)
