"""The `run` command."""

import argparse
import shlex
import sys
from typing import TYPE_CHECKING

import msgspec

from spanbook.errors import SpanbookError, Unavailable, Unwritable
from spanbook.features.shared.options import Commands, Options, add_record_options, settings_from, without_record_value
from spanbook.model.printable import printable
from spanbook.model.values import storable
from spanbook.privacy.keys import has_secret
from spanbook.settings import Settings, load_settings

if TYPE_CHECKING:
    from spanbook.sdk.launcher.launch import Launch


def register(commands: Commands) -> None:
    parser = commands.add("run", run)
    add_record_options(parser, "keep prompts and answers, and the recording that a replay needs, scrubbed")
    parser.add_argument("--service", metavar="NAME", help="label each run with this service, not the program's name")
    parser.add_argument("--release", metavar="NAME", help="label each run with this release, such as 2027.1")
    parser.add_argument("--environment", metavar="NAME", help="label each run with this environment, such as staging")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="such as: python agent.py")


def run(options: Options) -> int:
    """Trace a Python program, and the Python processes that it starts, without changing it.

    The streams, signals and exit code are the program's. The closing line, or JSON, goes to standard error.
    """
    from shutil import which

    from spanbook.sdk.launcher.child import die_by
    from spanbook.sdk.launcher.launch import launch, launch_untraced
    from spanbook.sdk.resource import deployment_attributes

    words = without_record_value(options, options.command, which)
    command = words[1:] if words[:1] == ["--"] else words
    if not command:
        raise SpanbookError("name the command to trace, as in `spanbook run -- python agent.py`")
    settings = settings_from(options)
    fault = _prepare_store(options, settings)
    # An empty value, as from an unset shell variable, counts as not given.
    names = (storable(name or "").strip() or None for name in (options.service, options.release, options.environment))
    resource = deployment_attributes(*names)
    result = launch(command, settings, resource) if fault is None else launch_untraced(command, settings, fault)
    closing = msgspec.json.encode(result).decode() if options.json else printable(_closing_line(result))
    print(closing, file=sys.stderr, flush=True)
    if result.exit_code < 0:
        die_by(-result.exit_code)
    return result.exit_code


def _prepare_store(options: Options, settings: Settings) -> str | None:
    """Open the store if it must give its key or keep prices. Return why the command cannot be traced, if so."""
    # Opening ClickHouse fetches its key. With one of the program's own making, the store would refuse this home.
    needs_key = settings.store is not None and not has_secret(settings)
    if options.prices or needs_key:
        from spanbook.features.shared.handlers import open_store

        try:
            open_store(options, catch_up=False)
        except (Unavailable, Unwritable) as error:
            if needs_key and isinstance(error, Unavailable):
                return f"the store's key could not be fetched: {error}"
            if options.prices:
                print(printable(f"spanbook: the store will not remember the prices: {error}"), file=sys.stderr)
    return None


def _closing_line(result: "Launch") -> str:
    parts = [
        f"{each.python} was not traced ({each.reason}): install Spanbook in its environment"
        for each in result.untraced[:1]
    ]
    if result.fault is not None:
        stored = "nothing was stored" if result.run is None else "only a part was stored"
        parts.append(f"{stored}: {result.fault}")
    if result.is_delivered is not None:
        parts.append("the spans were delivered" if result.is_delivered else "not every span is known to be delivered")
    if result.run is not None:
        home = "" if result.home == load_settings().home else f" --home {shlex.quote(result.home)}"
        recorded = f"recorded several runs (spanbook runs{home})" if result.more_runs else "recorded"
        if result.is_empty:
            recorded = "no model call or tool call was captured, so only the command's exit is recorded"
        if result.fault is None:
            parts.append(recorded)
        parts.append(f"next: spanbook digest {result.run[:12]}{home}")
    elif not parts:
        parts.append("nothing was recorded: the command started no Python, or started it with -I, -E or -S")
    return f"spanbook: {'; '.join(parts)}"
