"""The folding process. It has a core and a heap of its own, and its death loses nothing."""

import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import msgspec

from spanbook.errors import SpanbookError, Unavailable
from spanbook.features.prometheus.meter import Meter
from spanbook.interfaces.http.agent_log_watcher import Following
from spanbook.interfaces.http.worker_process import Order, Report
from spanbook.privacy.keys import has_secret
from spanbook.settings import Settings
from spanbook.storage.retention import prune
from spanbook.storage.store import Store


def main() -> None:
    settings = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings)
    try:
        store, metering = Store(settings, is_collector=True), _Metering(settings)
        try:
            store.settle_key()
            metering.start()
        except Unavailable:
            # With a key to gate by, a collector takes requests while ClickHouse is away.
            if not has_secret(settings):
                raise
    except SpanbookError as error:
        _send(Report(str(error)))
        return
    _send(Report())
    following = Following(store)
    for line in sys.stdin.buffer:
        _send(_carry_out(msgspec.json.decode(line, type=Order), store, metering, following))


class _Metering:
    """Metrics count from the store as it first is. Reading a large one takes seconds, which no fold waits for."""

    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings)
        self._meter: Future[Meter] | None = None

    def start(self) -> Future[Meter]:
        """Unless it is under way or done. One that failed is begun again."""
        if self._meter is None or (self._meter.done() and self._meter.exception() is not None):
            reading = ExitStack()
            self._meter = ThreadPoolExecutor(1).submit(Meter, reading.enter_context(self._store.read()))
            self._meter.add_done_callback(lambda _: reading.close())
        return self._meter


def _carry_out(order: Order, store: Store, metering: _Metering, following: Following) -> Report:
    report = Report()

    def update(store: Store) -> None:
        meter = metering.start()
        store.refresh()
        if order.is_awaited:
            following.catch_up()
        # What is about to be deleted is counted first.
        if order.measure or (order.prune and meter.done()):
            with store.read() as snapshot:
                report.families = meter.result().measure(snapshot)

    try:
        if order.prune:
            prune(store, update=update)
        else:
            update(store)
    except SpanbookError as error:
        report.error, report.is_away = str(error), isinstance(error, Unavailable)
    return report


def _send(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError):  # the server was killed
        main()
    # Otherwise Python would try once more to flush that pipe, and complain.
    os._exit(0)
