"""The `demo` command."""

import os
import sys

from spanbook.features.shared.options import Commands, Options


def register(commands: Commands) -> None:
    commands.add("demo", demo, uses_store=False)


def demo(options: Options) -> None:
    """Run an example agent, offline and in a store of its own, and show what Spanbook finds."""
    import shlex
    import tempfile

    from spanbook.features.demo.scenes import play, play_incident, play_silent_mistake
    from spanbook.features.demo.terminal import DemoResult, show_incident, show_runs
    from spanbook.features.digest.digest import digest
    from spanbook.features.releases.report_files import check_folder, write_reports
    from spanbook.features.shared.session import emit
    from spanbook.features.shared.terminal import Screen

    home = tempfile.mkdtemp(prefix="spanbook-demo-")
    store, runs = play(home)
    with store.read() as snapshot:
        argument = f"{{run}} --home {shlex.quote(home)}"
        digests = {title: digest(snapshot, run_id, argument) for title, run_id in runs.items()}
    if not options.json:
        # The rest takes a moment, which is better spent reading.
        show_runs(Screen(sys.stdout, options.tz), digests)
        sys.stdout.flush()
    diagnosis, gates = play_incident(store, options.tz)
    check_folder(folder := os.path.join(home, "report"), replace=False)
    written = write_reports(folder, diagnosis, options.tz, replace=False)
    emit(options, DemoResult(home, digests, diagnosis, gates, written, play_silent_mistake(store)), show_incident)
