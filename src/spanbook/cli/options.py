"""The options that several commands share."""

import argparse
import re
import time
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, NoReturn

from spanbook.errors import SpanbookError
from spanbook.model.records import MINUTE, SECOND, STOP_REASONS
from spanbook.model.values import storable
from spanbook.queries.filters import LABEL_FILTERS, RunFilter
from spanbook.settings import Settings, load_settings
from spanbook.sources.times import parse_zone

if TYPE_CHECKING:
    from spanbook.store.store import Store

Options = argparse.Namespace
Handler = Callable[[Options], int | None]

RUN_HELP = "a run id or its unique prefix, `last`, or a file"
_AGE_UNITS = {"s": SECOND, "m": MINUTE, "h": 60 * MINUTE, "d": 1440 * MINUTE, "w": 7 * 1440 * MINUTE}
_FILTER_CHOICES = {"stop_reason": STOP_REASONS, "verdict": ("pass", "fail")}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SpanbookError(f"{message}; see `{self.prog} --help`")


class Commands:
    def __init__(self, parser: Parser) -> None:
        self._subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(self, name: str, handler: Handler, *, uses_store: bool = True) -> argparse.ArgumentParser:
        """The handler's docstring is the command's help."""
        summary = (handler.__doc__ or "").strip()
        parser = self._subparsers.add_parser(name, help=summary.partition("\n")[0], description=summary)
        parser.set_defaults(handler=handler)
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.add_argument(
            "--tz",
            type=parse_zone,
            metavar="ZONE",
            help="the zone for printed times, and for times in files that have none",
        )
        if uses_store:
            parser.add_argument("--home", metavar="FOLDER", help="the store (default: SPANBOOK_HOME)")
            parser.add_argument("--prices", metavar="FILE", help="your price file, which the store then remembers")
        return parser


def add_time_filters(parser: argparse.ArgumentParser) -> None:
    for name in ("since", "until"):
        parser.add_argument(f"--{name}", metavar="TIME", help="a date, an ISO time, or an age such as 90m, 12h or 7d")


def add_run_filters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("keep only the runs with this")
    for name in LABEL_FILTERS:
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=storable, choices=_FILTER_CHOICES.get(name), metavar=name.upper())
    add_time_filters(parser)


def add_limit(parser: argparse.ArgumentParser, default: int) -> None:
    def count(text: str) -> int:
        if not text.isdecimal() or not 0 < int(text) < 10**12:
            raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
        return int(text)

    parser.add_argument("--limit", type=count, default=default, metavar="N", help=f"at most N (default: {default})")


def settings_from(options: Options) -> Settings:
    given = {name: getattr(options, name, None) for name in ("home", "prices", "record", "keep")}
    return load_settings(**given)


def run_filter(options: Options, store: "Store") -> RunFilter:
    labels = {name: getattr(options, name) for name in LABEL_FILTERS}
    if labels["finding"] is not None:
        from spanbook.analysis.findings.catalog import BY_CODE

        if labels["finding"] not in BY_CODE:
            raise SpanbookError(f"unknown finding {labels['finding']!r}; the codes are {', '.join(BY_CODE)}")
    if labels["user"] is not None or labels["session"] is not None:
        from spanbook.content.pieces import open_gate
        from spanbook.model import attrs

        # They are compared with what the gate made of them.
        with store.explained():
            gated = open_gate(store.settings).attributes(
                {attrs.USER: labels["user"], attrs.SESSION: labels["session"]}, "", True
            )
        labels["user"] = gated.get(attrs.USER, labels["user"])
        labels["session"] = gated.get(attrs.SESSION, labels["session"])
    return RunFilter(
        **labels,
        since_ns=parse_time(options.since, options.tz),
        until_ns=parse_time(options.until, options.tz),
    )


def parse_time(text: str | None, zone: tzinfo | None) -> int | None:
    """A time without an offset is in `zone`, or else in this machine's."""
    if text is None:
        return None
    if age := re.fullmatch(r"(\d{1,6})([smhdw])", text):
        return max(0, time.time_ns() - int(age[1]) * _AGE_UNITS[age[2]])
    try:
        moment = datetime.fromisoformat(text)
        seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise SpanbookError(
            f"cannot read the time {text!r}; write it like 2027-01-02, 2027-01-02T09:30 or 12h"
        ) from None
    return min(max(0, round(seconds * 10**6) * 1000), 2**63 - 1)
