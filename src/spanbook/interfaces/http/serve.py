"""Start the collector."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack

from spanbook.errors import SpanbookError
from spanbook.features.shared.memory import keep_memory_low
from spanbook.files import make_folder
from spanbook.interfaces.http.auth import Auth
from spanbook.interfaces.http.listening import Listening, Serving, listen
from spanbook.interfaces.http.worker_process import WorkerProcess
from spanbook.settings import Settings


def serve(settings: Settings, where: Listening, announce: Callable[[Serving], None], *, analyses: bool) -> None:
    """Run until SIGINT or SIGTERM. `announce` is called once requests are taken."""
    keep_memory_low()
    if where.tls is not None:
        where.tls.check()
    with ExitStack() as stack:
        sockets = [stack.enter_context(each) for each in listen(where.host, where.port)]
        try:
            make_folder(settings.home)
            auth = Auth(settings, where.host)
        except OSError as error:
            raise SpanbookError(f"cannot use the store {settings.home}: {error.strerror}") from None
        worker = WorkerProcess(settings, analyses=analyses)
        stack.callback(worker.stop)
        # Imported only now, so that the two processes load side by side.
        from spanbook.interfaces.http.lifecycle import run

        if settings.store is not None:
            # The redactor needs the store's key, which that process fetches.
            worker.wait_until_ready()
        asyncio.run(run(settings, where, sockets, auth, worker, announce))
