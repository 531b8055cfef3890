import argparse
import shlex
import sys
from typing import TYPE_CHECKING

import msgspec

from spanbook.cli.options import Commands, Options, settings_from
from spanbook.errors import SpanbookError
from spanbook.model.printable import printable
from spanbook.privacy.keys import has_secret
from spanbook.settings import load_settings

if TYPE_CHECKING:
    from spanbook.launcher.launch import Launch


def register(commands: Commands) -> None:
    parser = commands.add("run", run)
    parser.add_argument("--record", action="store_true", default=None, help="also keep prompts and answers, scrubbed")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="such as: python agent.py")


def run(options: Options) -> int:
    """Trace a Python program, and the Python processes that it starts, without changing it.

    The streams, signals and exit code are the program's. The closing line, or JSON, goes to standard error.
    """
    from spanbook.launcher.child import die_by
    from spanbook.launcher.launch import launch

    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        raise SpanbookError("name the command to trace, as in `spanbook run -- python agent.py`")
    settings = settings_from(options)
    # Opening ClickHouse fetches its key. With one of the program's own making, the store would refuse this home.
    if options.prices or (settings.store is not None and not has_secret(settings)):
        from spanbook.cli.session import open_store

        open_store(options, catch_up=False)
    result = launch(command, settings)
    closing = msgspec.json.encode(result).decode() if options.json else printable(_closing_line(result))
    print(closing, file=sys.stderr, flush=True)
    if result.exit_code < 0:
        die_by(-result.exit_code)
    return result.exit_code


def _closing_line(result: "Launch") -> str:
    parts = [
        f"{each.python} was not traced ({each.reason}): install Spanbook in its environment"
        for each in result.untraced[:1]
    ]
    if result.run is not None:
        home = "" if result.home == load_settings().home else f" --home {shlex.quote(result.home)}"
        recorded = f"recorded several runs (spanbook runs{home})" if result.more_runs else "recorded"
        if result.is_empty:
            recorded = "no model call or tool call was captured, so only the command's exit is recorded"
        parts.append(f"{recorded}; next: spanbook digest {result.run[:12]}{home}")
    elif not parts:
        parts.append("nothing was recorded: the command started no Python, or started it with -I, -E or -S")
    return f"spanbook: {'; '.join(parts)}"
