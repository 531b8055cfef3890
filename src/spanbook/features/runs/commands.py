"""Commands across runs."""

from functools import partial

from spanbook.features.shared.parameters import STATS_BY, STORED_RUN
from spanbook.features.shared.sorting import NEWEST, RUN_SORTS, SESSION_SORTS
from spanbook.interfaces.cli.options import Commands, Options, add_limit, add_run_filters, add_time_filters
from spanbook.model.records import LOG_LEVELS, log_level
from spanbook.model.values import storable


def register(commands: Commands) -> None:
    for name, handler, sorts in (("runs", runs, RUN_SORTS), ("sessions", sessions, SESSION_SORTS)):
        parser = commands.add(name, handler)
        parser.add_argument("--sort", choices=sorts, default=NEWEST, help=f"default: {NEWEST}")
        add_limit(parser, 50)
        parser.add_argument("--offset", type=int, default=0, metavar="N", help="leave out the first N")
        add_run_filters(parser)

    parser = commands.add("logs", logs)
    parser.add_argument("run", nargs="?", type=storable, metavar="RUN", help=STORED_RUN)
    parser.add_argument(
        "--level", type=lambda word: log_level(word) or word, choices=LOG_LEVELS, help="this level and graver"
    )
    parser.add_argument("--event", type=storable, help="only this event")
    parser.add_argument("--unlinked", action="store_true", help="only logs made outside any span")
    add_limit(parser, 200)
    add_time_filters(parser)

    parser = commands.add("stats", stats)
    parser.add_argument("--by", default="", metavar="FIELD,...", help=STATS_BY)
    parser.add_argument("--objective", metavar="TIME", help="count the runs within, say, 800ms or 5s")
    parser.add_argument("--all", action="store_true", help="print every figure, however many groups there are")
    add_run_filters(parser)


def runs(options: Options) -> None:
    """List runs, by default the newest."""
    from spanbook.features.runs.operations import Runs
    from spanbook.features.runs.terminal import show_runs
    from spanbook.interfaces.cli.asking import ask
    from spanbook.interfaces.cli.session import emit

    emit(options, ask(Runs, options), partial(show_runs, sort=options.sort))


def sessions(options: Options) -> None:
    """List sessions, with the totals of their runs."""
    from spanbook.features.runs.operations import Sessions
    from spanbook.features.runs.terminal import show_sessions
    from spanbook.interfaces.cli.asking import ask
    from spanbook.interfaces.cli.session import emit

    emit(options, ask(Sessions, options), partial(show_sessions, sort=options.sort))


def logs(options: Options) -> None:
    """List the latest logs, of one run or of all."""
    from spanbook.features.runs.operations import Logs
    from spanbook.features.runs.terminal import show_logs
    from spanbook.interfaces.cli.asking import ask
    from spanbook.interfaces.cli.session import emit

    emit(options, ask(Logs, options), show_logs)


def stats(options: Options) -> None:
    """Measure success, latency, cost and retries across runs."""
    from spanbook.features.runs.operations import Stats
    from spanbook.features.stats.terminal import show_stats
    from spanbook.interfaces.cli.asking import ask
    from spanbook.interfaces.cli.session import emit

    emit(options, ask(Stats, options), partial(show_stats, everything=options.all))
