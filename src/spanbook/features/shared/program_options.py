"""Options of the commands that run a user's program."""

import argparse

from spanbook.errors import SpanbookError
from spanbook.features.shared.options import Options


def read_prompt(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read().strip()
    except OSError as error:
        raise SpanbookError(f"--system-prompt takes a file, and {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SpanbookError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def take_command(parser: argparse.ArgumentParser) -> None:
    """Split the arguments at `--`. argparse would mix the command's words with RUN and with our options."""
    parse = parser.parse_known_args

    def parse_around(arguments: list[str], namespace: Options | None = None) -> tuple[Options, list[str]]:
        end = arguments.index("--") if "--" in arguments else None
        options, unknown = parse(arguments[:end], namespace)
        options.command = None if end is None else arguments[end + 1 :]
        if unknown and not unknown[0].startswith("-"):
            parser.error("put -- before the command")
        return options, unknown

    parser.parse_known_args = parse_around  # type: ignore[assignment, method-assign]
