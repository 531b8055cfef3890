"""The `spanbook` command: parse the arguments, run a handler, and turn errors into exit codes."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spanbook.errors import SpanbookError
from spanbook.model.printable import printable
from spanbook.model.wording import nearest
from spanbook.version import __version__

if TYPE_CHECKING:
    from spanbook.features.shared.options import Parser

_BAD_INPUT = 2
_INTERRUPTED = 130
_PIPE_CLOSED = 141
# About twice what loading a command makes.
_OBJECTS_AT_START = 120_000


def build_parser(chosen: str | None = None) -> "Parser":
    """Make the parser of every command or, sooner, one that is whole only for the `chosen` one."""
    # Imported here, so that a Ctrl-C while the commands load is caught too.
    from spanbook.features.shared.options import Commands, Parser
    from spanbook.interfaces.cli.loading import add_commands

    parser = Parser(
        prog="spanbook",
        description="A flight recorder and diagnostician for AI agents.",
        epilog="Start with `spanbook demo`. `spanbook COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"spanbook {__version__}")
    if chosen != "--version":
        add_commands(Commands(parser, chosen), chosen)
    return parser


def _put_off_gc() -> None:
    """Spare a short command the searches for cycles, as its modules load and at exit. They take a sixth of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(lambda phase, info: gc.set_threshold(*usual))
    atexit.register(gc.freeze)


def _write_utf8_on_windows() -> None:
    """Write pipes and files as UTF-8. Python would use the system's code page, which lacks most letters."""
    if sys.platform == "win32":
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        _put_off_gc()
        _write_utf8_on_windows()
    try:
        parser = build_parser(next(iter(sys.argv[1:] if arguments is None else arguments), ""))
        options, unknown = parser.parse_known_args(arguments)
        if unknown:
            flags = [each[2:].partition("=")[0].replace("-", "_") for each in unknown if each.startswith("--")]
            if kind := getattr(options, "operation", None):
                # A misspelt parameter gets the message of every other interface.
                kind.check_names(name for name in flags if nearest(name, kind.__struct_fields__))
            parser.error(f"unrecognized arguments: {' '.join(unknown)}")
        if "handler" not in options:
            parser.print_help()
            return 0
        code = options.handler(options)
        sys.stdout.flush()
        # The code of a program that crashed on Windows takes all 32 bits, which `sys.exit` wants signed.
        return (int(code or 0) + 2**31) % 2**32 - 2**31
    except KeyboardInterrupt:
        print("spanbook: interrupted; what was already stored is safe", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (SpanbookError, OSError) as error:  # exit 1 would be a verdict, also for a fault of the machine
        print(f"spanbook: {printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
