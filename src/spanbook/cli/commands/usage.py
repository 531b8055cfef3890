"""The spend ledger."""

import sys

from spanbook.cli.options import Commands, Options, add_run_filters
from spanbook.errors import SpanbookError
from spanbook.questions.parameters import USAGE_BY


def register(commands: Commands) -> None:
    parser = commands.add("usage", usage)
    parser.add_argument("--by", default="day", metavar="FIELD,...", help=f"{USAGE_BY} (default: day)")
    parser.add_argument("--csv", action="store_true", help="print a table for a spreadsheet")
    add_run_filters(parser, ("name", "service", "release", "environment", "session", "user", "model"))


def usage(options: Options) -> None:
    """Add up tokens and cost by day, model, project, agent or session."""
    from spanbook.cli.asking import ask
    from spanbook.cli.screen import Screen
    from spanbook.cli.session import emit
    from spanbook.cli.views.lists import show_notes
    from spanbook.cli.views.usage import show_usage, write_csv
    from spanbook.questions.many_runs import Usage, usage_fields

    if options.csv and options.json:
        raise SpanbookError("--csv and --json are two forms of one table; choose one")
    report = ask(Usage, options)
    if options.csv:
        write_csv(sys.stdout.buffer, report, usage_fields(options.by))
        show_notes(Screen(sys.stderr), report.notes)
    else:
        emit(options, report, show_usage)
