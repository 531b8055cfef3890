import shlex
import tempfile
from typing import TYPE_CHECKING

from msgspec import Struct

from spanbook.cli.options import Commands, Options
from spanbook.cli.screen import Screen

if TYPE_CHECKING:
    from spanbook.queries.digest import Digest


class DemoResult(Struct):
    home: str
    digests: "dict[str, Digest]"


def register(commands: Commands) -> None:
    commands.add("demo", demo, uses_store=False)


def demo(options: Options) -> None:
    """Run an example agent, offline and in a store of its own, and show what Spanbook finds."""
    from spanbook.cli.session import emit
    from spanbook.demo.scenes import play
    from spanbook.queries.digest import digest

    home = tempfile.mkdtemp(prefix="spanbook-demo-")
    store, runs = play(home)
    with store.read() as snapshot:
        argument = f"{{run}} --home {shlex.quote(home)}"
        digests = {title: digest(snapshot, run_id, argument) for title, run_id in runs.items()}
    emit(options, DemoResult(home, digests), _show)


def _show(screen: Screen, result: DemoResult) -> None:
    from spanbook.cli.views.digest import show_digest

    screen.line("A support agent handles two refunds. Its model is scripted, with invented prices and token counts;")
    screen.line("the recording and the analysis are real.")
    for title, digest in result.digests.items():
        screen.line()
        screen.line((f"── {title} ".ljust(min(screen.width, 100), "─"), "bold cyan"))
        show_digest(screen, digest)
    screen.line()
    screen.line("Both runs are in a temporary store: ", (f"spanbook runs --home {shlex.quote(result.home)}", "bold"))
