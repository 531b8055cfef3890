"""The folding process. It has a core and a heap of its own, and its death loses nothing."""

import os
import signal
import sys
from contextlib import suppress

import msgspec

from spanbook.errors import SpanbookError
from spanbook.queries.meter import Meter
from spanbook.server.orders import Order, Report
from spanbook.settings import Settings
from spanbook.store.store import Store


def main() -> None:
    # Ctrl-C reaches the whole group, and the server then stops this process in its own time.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    settings = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings)
    try:
        store = Store(settings)
        with store.read() as snapshot:
            # Metrics count from this snapshot on, so the server need not wait until it has been read.
            _send(Report())
            meter = Meter(snapshot)
    except SpanbookError as error:
        _send(Report(str(error)))
        return
    for line in sys.stdin.buffer:
        _send(_carry_out(msgspec.json.decode(line, type=Order), store, meter))


def _carry_out(order: Order, store: Store, meter: Meter) -> Report:
    report = Report()
    try:
        store.refresh()
        # What is about to be deleted is counted first.
        if order.measure or order.prune:
            with store.read() as snapshot:
                report.families = meter.measure(snapshot)
    except SpanbookError as error:
        report.error = str(error)
    return report


def _send(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError):  # the server was killed
        main()
    # Otherwise Python would try once more to flush that pipe, and complain.
    os._exit(0)
