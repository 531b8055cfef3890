"""Delivery goes on, and harms nothing, when the program closes or replaces its descriptors."""

import sys

import pytest
from support.cli import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def test_the_programs_socket_in_place_of_ours_is_left_alone(receiver):
    run_python("""
        import gc, os, socket, spanbook
        spanbook.init("s")
        spanbook.span("before").start().end()
        assert spanbook.flush()
        numbers = {int(name) for name in os.listdir("/proc/self/fd") if int(name) > 100}
        mine, peer = socket.socketpair()
        for number in numbers:
            os.dup2(mine.fileno(), number)
        spanbook.span("after").start().end()
        assert spanbook.flush()
        spanbook.shutdown()
        gc.collect()
        for number in numbers:
            os.write(number, b".")
        assert peer.recv(1000) == b"." * len(numbers) and len(numbers) == 4
    """)
    assert receiver.names() == ["after", "before"]


@pytest.mark.slow
def test_closing_everything_again_and_again_harms_no_file_and_loses_no_span(receiver):
    run_python("""
        import os, sys, spanbook
        spanbook.init("s")
        sys.setswitchinterval(1e-5)
        for turn in range(300):
            spanbook.span(f"span {turn}").start().end()
            spanbook.flush(0)
            sum(range(turn * 50))
            os.closerange(3, 256 if turn % 10 else 4096)
            mine = [os.open(f"mine-{each}", os.O_RDWR | os.O_CREAT | os.O_TRUNC) for each in range(3)]
            sum(range(20000))
            for number in mine:
                assert os.write(number, b"ok") == 2 and os.pread(number, 100, 0) == b"ok"
                os.close(number)
        assert spanbook.flush(30)
    """)
    assert set(receiver.names()) == {f"span {turn}" for turn in range(300)}
