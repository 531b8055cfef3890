"""Commands that bring data in, take it out, or change it."""

import os
import shutil
import sys
import tempfile

from spanbook.errors import SpanbookError
from spanbook.features.shared.parameters import SCORE_NAME, SCORE_VALUE, STORED_RUN
from spanbook.files import open_private
from spanbook.interfaces.cli.options import Commands, Options, add_run_filters, run_filter
from spanbook.model.values import storable

_FORMATS = ("jsonl", "otlp", "otlp-json", "perfetto", "recording", "html")


def register(commands: Commands) -> None:
    parser = commands.add("import", import_files)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files or folders (default: the coding agents' own)")
    parser.add_argument("--record", action="store_true", default=None, help="keep content too, scrubbed")
    parser.add_argument(
        "--keep", action="append", metavar="ATTRIBUTE", help="keep this unknown attribute; * matches any"
    )

    parser = commands.add("export", export)
    parser.add_argument("run", nargs="?", type=storable, metavar="RUN", help="one run (default: everything)")
    parser.add_argument("--format", choices=_FORMATS, default="jsonl", help="default: jsonl")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    add_run_filters(parser)

    parser = commands.add("score", score)
    parser.add_argument("run", type=storable, metavar="RUN", help=STORED_RUN)
    parser.add_argument("name", metavar="NAME", help=SCORE_NAME)
    parser.add_argument("value", metavar="VALUE", help=SCORE_VALUE)

    commands.add("sql", sql).add_argument(
        "query", type=storable, metavar="QUERY", help="one SELECT, or - for standard input"
    )
    commands.add("reprice", reprice).add_argument("--check", action="store_true", help="only compare")


def import_files(options: Options) -> None:
    """Read coding agents' logs, OTLP files and JSON Lines spans, telling the format by content."""
    from spanbook.features.importing.terminal import show_import, show_rejections
    from spanbook.features.shared.terminal import Screen
    from spanbook.ingest.importing import import_paths
    from spanbook.interfaces.cli.progress import progress_bar
    from spanbook.interfaces.cli.session import emit, open_store

    store = open_store(options, catch_up=False)
    with progress_bar("Importing") as progress:
        result = import_paths(store, options.paths, options.tz, progress)
    show_rejections(Screen(sys.stderr), result)
    if result.files or not result.failed:
        emit(options, result, show_import)
    if error := result.error():
        raise error


def export(options: Options) -> None:
    """Write stored records as JSON Lines, OTLP or a Perfetto timeline, or one run's recording or page."""
    from spanbook.features.export.exporting import export
    from spanbook.features.importing.terminal import show_export, show_left_out
    from spanbook.features.shared.terminal import Screen
    from spanbook.interfaces.cli.progress import progress_bar
    from spanbook.interfaces.cli.session import emit, open_store

    path = None if options.output == "-" else options.output
    if path is None and (options.json or (options.format == "otlp" and sys.stdout.isatty())):
        raise SpanbookError("this export cannot go to standard output; add --output FILE")
    if path is not None and os.path.isfile(path) and os.path.getsize(path) and not options.force:
        raise SpanbookError(f"{path} exists; add --force to replace it")
    store = open_store(options)
    try:
        # Nothing leaves until all of it has been scanned.
        with tempfile.TemporaryFile() as draft:
            with store.read() as snapshot, progress_bar("Exporting") as progress:
                where = run_filter(options, store)
                if options.format == "html":
                    from spanbook.features.export.html import export_page

                    result = export_page(snapshot, store.settings, draft, options.run, where, options.tz)
                else:
                    result = export(
                        snapshot,
                        store.settings,
                        draft,
                        format=options.format,
                        reference=options.run,
                        where=where,
                        progress=progress,
                    )
            show_left_out(Screen(sys.stderr), result)
            draft.seek(0)
            if path is None:
                shutil.copyfileobj(draft, sys.stdout.buffer)
                return
            with open(path, "wb", opener=open_private) as file:
                shutil.copyfileobj(draft, file)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SpanbookError(f"cannot write {path or 'the export'}: {error.strerror}") from None
    emit(options, result, show_export)


def score(options: Options) -> None:
    """Attach a verdict, score or feedback to a run."""
    from spanbook.features.importing.terminal import show_score
    from spanbook.features.scores.scoring import add_score, parse_score
    from spanbook.interfaces.cli.session import emit, open_store

    emit(options, add_score(open_store(options), options.run, options.name, parse_score(options.value)), show_score)


def sql(options: Options) -> None:
    """Query the tables runs, calls, spans, logs and scores, read-only, in DuckDB's SQL."""
    from spanbook.features.importing.terminal import show_sql
    from spanbook.features.sql.sql import run_sql
    from spanbook.interfaces.cli.session import emit, open_store

    query = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if options.query == "-" else options.query
    with open_store(options).read() as snapshot:
        emit(options, run_sql(snapshot, query), show_sql)


def reprice(options: Options) -> None:
    """Price the stored calls again, under today's price file and bundled list."""
    from spanbook.features.importing.terminal import show_repricing
    from spanbook.features.reprice.repricing import reprice
    from spanbook.interfaces.cli.progress import progress_bar
    from spanbook.interfaces.cli.session import emit, open_store

    store = open_store(options, keep_prices=not options.check)
    with progress_bar("Repricing") as progress:
        result = reprice(store, apply=not options.check, progress=progress)
    emit(options, result, show_repricing)
