import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from spanbook.errors import SpanbookError
from spanbook.model.printable import printable
from spanbook.version import __version__

if TYPE_CHECKING:
    from spanbook.interfaces.cli.options import Parser

# In the order of `--help`. They are loaded by name, so that a Ctrl-C while they load is caught too.
_COMMAND_MODULES = (
    "features.demo.commands", "interfaces.cli.commands.run", "features.digest.commands", "features.runs.commands",
    "features.usage.commands", "features.replay.commands", "features.releases.commands", "features.importing.commands",
    "interfaces.cli.commands.serve", "features.copy.commands", "interfaces.cli.commands.agents",
    "features.retention.commands", "features.upgrade.commands", "features.doctor.commands",
)  # fmt: skip

_BAD_INPUT = 2
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def build_parser() -> "Parser":
    from spanbook.interfaces.cli.options import Commands, Parser

    parser = Parser(
        prog="spanbook",
        description="A flight recorder and diagnostician for AI agents.",
        epilog="Start with `spanbook demo`. `spanbook COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"spanbook {__version__}")
    commands = Commands(parser)
    for name in _COMMAND_MODULES:
        import_module(f"spanbook.{name}").register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # A last search of every module for cycles would be a tenth of a short command's time.
        atexit.register(gc.freeze)
    try:
        parser = build_parser()
        options = parser.parse_args(arguments)
        if "handler" not in options:
            parser.print_help()
            return 0
        code = options.handler(options)
        sys.stdout.flush()
        return int(code or 0)
    except SpanbookError as error:
        print(f"spanbook: {printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        print("spanbook: interrupted; what was already stored is safe", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:  # a fault of the machine, such as no temporary folder; exit 1 would be a verdict
        print(f"spanbook: {printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
