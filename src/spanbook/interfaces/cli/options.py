"""The options that several commands share."""

import argparse
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NoReturn

from spanbook.errors import SpanbookError
from spanbook.features.shared.filters import FILTER_CHOICES, LABEL_FILTERS, RunFilter, parse_filter
from spanbook.features.shared.parameters import FILTER_HELP, TIME, UNTIL, WHERE, parse_milliseconds
from spanbook.features.shared.time_zones import parse_zone
from spanbook.settings import Settings, load_settings

if TYPE_CHECKING:
    from spanbook.storage.store import Store

Options = argparse.Namespace
Handler = Callable[[Options], int | None]

RUN_HELP = "a run id or its unique prefix, `last`, or a file"
# The exit code of a check, diff, replay or gate that fails.
FOUND_A_PROBLEM = 1


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SpanbookError(f"{message}; see `{self.prog} --help`")


class Commands:
    def __init__(self, parser: Parser) -> None:
        self._subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(
        self, name: str, handler: Handler, *, uses_store: bool = True, reports: bool = True
    ) -> argparse.ArgumentParser:
        """The handler's docstring is the command's help."""
        summary = (handler.__doc__ or "").strip()
        parser = self._subparsers.add_parser(name, help=summary.partition("\n")[0], description=summary)
        parser.set_defaults(handler=handler)
        if reports:
            parser.add_argument("--json", action="store_true", help="print one JSON object")
            zone = "the zone for printed times, and for times in files that have none"
            parser.add_argument("--tz", type=parse_zone, metavar="ZONE", help=zone)
        if uses_store:
            parser.add_argument("--home", metavar="FOLDER", help="the store (default: SPANBOOK_HOME)")
            parser.add_argument("--prices", metavar="FILE", help="your price file, which the store then remembers")
        return parser


def add_time_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="TIME", help=TIME)
    parser.add_argument("--until", metavar="TIME", help=UNTIL)


def add_run_filters(parser: argparse.ArgumentParser, names: Iterable[str] = LABEL_FILTERS) -> None:
    group = parser.add_argument_group("keep only the runs with this")
    for name in names:
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, choices=FILTER_CHOICES.get(name), metavar=name.upper(), help=FILTER_HELP.get(name))
    group.add_argument("--where", action="append", metavar="NAME=VALUE", help=WHERE)
    add_time_filters(parser)


def add_limit(parser: argparse.ArgumentParser, default: int) -> None:
    def count(text: str) -> int:
        if not text.isdecimal() or not 0 < int(text) < 10**12:
            raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
        return int(text)

    parser.add_argument("--limit", type=count, default=default, metavar="N", help=f"at most N (default: {default})")


def milliseconds(text: str) -> float:
    try:
        return parse_milliseconds(text)
    except SpanbookError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def settings_from(options: Options) -> Settings:
    given = {name: getattr(options, name, None) for name in ("home", "prices", "record", "keep")}
    return load_settings(**given)


def run_filter(options: Options, store: "Store") -> RunFilter:
    return parse_filter(vars(options), store.settings, options.tz, options.where or ())
