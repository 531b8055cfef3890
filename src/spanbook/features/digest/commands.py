"""Commands about one run."""

import sys

from spanbook.interfaces.cli.options import FOUND_A_PROBLEM, RUN_HELP, Commands, Options


def register(commands: Commands) -> None:
    commands.add("digest", digest).add_argument("run", nargs="?", metavar="RUN", help=f"{RUN_HELP} (default: last)")
    parser = commands.add("show", show)
    parser.add_argument("run", nargs="?", metavar="RUN", help=f"{RUN_HELP} (default: last)")
    parser.add_argument("--span", metavar="ID", help="show this span in full, with any recorded content")
    commands.add("check", check).add_argument("run", nargs="?", metavar="RUN", help=f"{RUN_HELP} (default: all)")


def digest(options: Options) -> None:
    """Say what went wrong in a run, and where its time and money went."""
    from spanbook.features.digest.digest import digest
    from spanbook.features.digest.terminal import show_digest
    from spanbook.interfaces.cli.session import emit, open_subject

    with open_subject(options) as subject:
        emit(options, digest(subject.snapshot, subject.reference, subject.argument, subject.settings), show_digest)
        _say_if_one_of_many(subject.runs_in_file)


def show(options: Options) -> None:
    """Draw a run's tree and waterfall."""
    from spanbook.features.trace import terminal
    from spanbook.features.trace.show import show_run, show_span
    from spanbook.interfaces.cli.session import emit, open_subject

    with open_subject(options) as subject:
        if options.span is None:
            emit(options, show_run(subject.snapshot, subject.reference, subject.settings), terminal.show_tree)
        else:
            view = show_span(subject.snapshot, subject.reference, options.span, subject.settings)
            emit(options, view, terminal.show_span)
        _say_if_one_of_many(subject.runs_in_file)


def check(options: Options) -> int:
    """Check the integrity of a run, a file or the whole store. Exits 1 on a problem."""
    from spanbook.features.integrity.check import check_run, check_store
    from spanbook.features.trace.terminal import show_check
    from spanbook.interfaces.cli.session import emit, open_subject

    with open_subject(options) as subject:
        everything = options.run is None or subject.runs_in_file is not None
        result = check_store(subject.snapshot) if everything else check_run(subject.snapshot, subject.reference)
    emit(options, result, show_check)
    return 0 if result.ok else FOUND_A_PROBLEM


def _say_if_one_of_many(runs_in_file: int | None) -> None:
    if runs_in_file is not None and runs_in_file > 1:
        print(
            f"spanbook: that is the last of {runs_in_file:,} runs in the file; import it to see the others",
            file=sys.stderr,
        )
