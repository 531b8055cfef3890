"""Commands across runs."""

from functools import partial

from spanbook.cli.options import (
    Commands,
    Options,
    add_limit,
    add_run_filters,
    add_time_filters,
    milliseconds,
    run_filter,
)
from spanbook.model.records import LOG_LEVELS, log_level
from spanbook.model.values import storable
from spanbook.queries.filters import parse_time
from spanbook.queries.orders import NEWEST, RUN_SORTS, SESSION_SORTS

_BY_HELP = "group by release, slice, model, tool, hour, day, week, month, another label, or any attribute of the run"


def register(commands: Commands) -> None:
    for name, handler, sorts in (("runs", runs, RUN_SORTS), ("sessions", sessions, SESSION_SORTS)):
        parser = commands.add(name, handler)
        parser.add_argument("--sort", choices=sorts, default=NEWEST, help=f"default: {NEWEST}")
        add_limit(parser, 50)
        add_run_filters(parser)

    parser = commands.add("logs", logs)
    parser.add_argument("run", nargs="?", type=storable, metavar="RUN", help="a run id, its prefix, or `last`")
    parser.add_argument(
        "--level", type=lambda word: log_level(word) or word, choices=LOG_LEVELS, help="this level and graver"
    )
    parser.add_argument("--event", type=storable, help="only this event")
    parser.add_argument("--unlinked", action="store_true", help="only logs made outside any span")
    add_limit(parser, 200)
    add_time_filters(parser)

    parser = commands.add("stats", stats)
    parser.add_argument("--by", default="", metavar="FIELD,...", help=_BY_HELP)
    parser.add_argument(
        "--objective", type=milliseconds, metavar="TIME", help="count the runs within, say, 800ms or 5s"
    )
    parser.add_argument("--all", action="store_true", help="print every figure, however many groups there are")
    add_run_filters(parser)


def runs(options: Options) -> None:
    """List runs, newest first."""
    from spanbook.cli.session import emit, open_store
    from spanbook.cli.views.lists import show_runs
    from spanbook.queries.listings import list_runs

    store = open_store(options)
    with store.read() as snapshot:
        emit(
            options,
            list_runs(snapshot, run_filter(options, store), options.limit, options.sort),
            partial(show_runs, sort=options.sort),
        )


def sessions(options: Options) -> None:
    """List sessions, with the totals of their runs."""
    from spanbook.cli.session import emit, open_store
    from spanbook.cli.views.lists import show_sessions
    from spanbook.queries.listings import list_sessions

    store = open_store(options)
    with store.read() as snapshot:
        emit(
            options,
            list_sessions(snapshot, run_filter(options, store), options.limit, options.sort),
            partial(show_sessions, sort=options.sort),
        )


def logs(options: Options) -> None:
    """List the latest logs, of one run or of all."""
    from spanbook.cli.session import emit, open_store
    from spanbook.cli.views.lists import show_logs
    from spanbook.queries.listings import list_logs

    with open_store(options).read() as snapshot:
        result = list_logs(
            snapshot,
            run=options.run,
            level=options.level,
            event=options.event,
            unlinked=options.unlinked,
            since_ns=parse_time(options.since, options.tz),
            until_ns=parse_time(options.until, options.tz),
            limit=options.limit,
        )
    emit(options, result, show_logs)


def stats(options: Options) -> None:
    """Measure success, latency, cost and retries across runs."""
    from spanbook.cli.session import emit, open_store
    from spanbook.cli.views.stats import show_stats
    from spanbook.queries.stats import stats

    store = open_store(options)
    fields = [field.strip() for field in storable(options.by).split(",") if field.strip()]
    with store.read() as snapshot:
        result = stats(snapshot, fields, run_filter(options, store), options.tz, options.objective)
    emit(options, result, partial(show_stats, everything=options.all))
