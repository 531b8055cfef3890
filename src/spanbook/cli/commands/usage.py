"""The spend ledger."""

import sys

from spanbook.cli.options import Commands, Options, add_run_filters, run_filter
from spanbook.errors import SpanbookError


def register(commands: Commands) -> None:
    parser = commands.add("usage", usage)
    parser.add_argument(
        "--by",
        default="day",
        metavar="FIELD,...",
        help="hour, day, week, month, model, project, agent or session (default: day)",
    )
    parser.add_argument("--csv", action="store_true", help="print a table for a spreadsheet")
    add_run_filters(parser, ("name", "service", "release", "environment", "session", "user", "model"))


def usage(options: Options) -> None:
    """Add up tokens and cost by day, model, project, agent or session."""
    from spanbook.cli.screen import Screen
    from spanbook.cli.session import emit, open_store
    from spanbook.cli.views.usage import show_notes, show_usage, write_csv
    from spanbook.queries.usage import usage

    if options.csv and options.json:
        raise SpanbookError("--csv and --json are two forms of one table; choose one")
    by = [field.strip().lower() for field in options.by.split(",") if field.strip()]
    store = open_store(options, catch_up=True)
    with store.read() as snapshot:
        report = usage(snapshot, by, run_filter(options, store), options.tz)
    if options.csv:
        write_csv(sys.stdout.buffer, report, list(dict.fromkeys(by)))
        show_notes(Screen(sys.stderr), report)
    else:
        emit(options, report, show_usage)
