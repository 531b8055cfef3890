"""The spend ledger."""

import sys

from spanbook.errors import SpanbookError
from spanbook.features.shared.parameters import USAGE_BY
from spanbook.interfaces.cli.options import Commands, Options, add_run_filters


def register(commands: Commands) -> None:
    parser = commands.add("usage", usage)
    parser.add_argument("--by", default="day", metavar="FIELD,...", help=f"{USAGE_BY} (default: day)")
    parser.add_argument("--csv", action="store_true", help="print a table for a spreadsheet")
    add_run_filters(parser, ("name", "service", "release", "environment", "session", "user", "model"))


def usage(options: Options) -> None:
    """Add up tokens and cost by day, model, project, agent or session."""
    from spanbook.features.runs.operations import Usage, usage_fields
    from spanbook.features.runs.terminal import show_notes
    from spanbook.features.shared.terminal import Screen
    from spanbook.features.usage.terminal import show_usage, write_csv
    from spanbook.interfaces.cli.asking import ask
    from spanbook.interfaces.cli.session import emit

    if options.csv and options.json:
        raise SpanbookError("--csv and --json are two forms of one table; choose one")
    report = ask(Usage, options)
    if options.csv:
        write_csv(sys.stdout.buffer, report, usage_fields(options.by))
        show_notes(Screen(sys.stderr), report.notes)
    else:
        emit(options, report, show_usage)
