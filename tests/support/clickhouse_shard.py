"""One shard, as a program: LIBRARY LIFELINE RELAY_PORT TCP_PORT, and then ClickHouse's own arguments.

clickhouse-local aborts when a peer resets an idle native connection, which another shard does when a join ends early
or it is killed. So other shards connect through a relay here, which turns a reset into an orderly close.
"""

import ctypes
import os
import socket
import sys
from contextlib import suppress
from threading import Thread

_PIECE = 2**20


def in_thread(work, *arguments):
    (thread := Thread(target=work, args=arguments, daemon=True)).start()
    return thread


def end_with(lifeline):
    """So that it never outlives the process that started it."""
    os.read(lifeline, 1)
    os._exit(0)


def carry(source, target):
    """Reads to the end even if the target is gone, since closing with unread data is a reset."""
    with suppress(OSError):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(_PIECE):
            with suppress(OSError):
                target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def relay(outer, port):
    with outer, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as inner:
        answers = in_thread(carry, inner, outer)
        carry(outer, inner)
        answers.join()


def accept(listener, port):
    while True:
        in_thread(relay, listener.accept()[0], port)


def main(path, lifeline, relay_port, tcp_port, *options):
    in_thread(end_with, int(lifeline))
    in_thread(accept, socket.create_server(("127.0.0.1", int(relay_port))), int(tcp_port))
    library, arguments = ctypes.CDLL(path), [b"clickhouse", *map(os.fsencode, options)]
    library.chdb_query_cmdline.restype, library.chdb_result_error.restype = ctypes.c_void_p, ctypes.c_char_p
    result = library.chdb_query_cmdline(len(arguments), (ctypes.c_char_p * len(arguments))(*arguments))
    print(library.chdb_result_error(ctypes.c_void_p(result)), flush=True)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
