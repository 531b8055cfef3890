"""The `usage` command."""

import sys

from spanbook.errors import SpanbookError
from spanbook.features.shared.options import Commands, Options, parse_options
from spanbook.features.usage.operations import Usage, usage_fields


def register(commands: Commands) -> None:
    parser = commands.add_operation(Usage, usage)
    parser.add_argument("--csv", action="store_true", help="print a table for a spreadsheet")


def usage(options: Options) -> None:
    """Add up tokens and cost by day, model, user, service or any other field or attribute."""
    from spanbook.features.shared.session import emit, execute
    from spanbook.features.shared.terminal import Screen
    from spanbook.features.usage.spreadsheet import as_csv
    from spanbook.features.usage.terminal import show_usage

    if options.csv and options.json:
        raise SpanbookError("--csv and --json are two forms of one table; choose one")
    report = execute(Usage, options)
    if options.csv:
        sys.stdout.buffer.write(as_csv(report, usage_fields(parse_options(Usage, options).by)).encode())
        Screen(sys.stderr).notes(report.notes)
    else:
        emit(options, report, show_usage)
