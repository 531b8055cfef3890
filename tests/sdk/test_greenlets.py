"""The current span follows gevent's greenlets, as it does threads and tasks."""

import pytest
from support.cli import run_python

PROGRAM = """
import contextvars, spanbook
{before}
spanbook.init()
{after}
import gevent, gevent.pool

own = contextvars.ContextVar("own", default="unset")

def work(_):
    gevent.sleep(0)
    return spanbook.current().context.trace_id, own.get()

def serve():
    own.set("set")
    with spanbook.run("support") as run:
        seen = [gevent.spawn(work, 0).get(), *gevent.pool.Pool(2).map(work, range(3))]
        return seen == [(run.context.trace_id, "unset")] * 4

print([each.get() for each in [gevent.spawn(serve), gevent.spawn(serve)]])
"""
PATCH = "from gevent import monkey; monkey.patch_all()"


@pytest.mark.parametrize(("before", "after"), [(PATCH, ""), ("", PATCH), ("", "")])
def test_a_greenlet_works_in_the_run_that_spawned_it(before, after):
    pytest.importorskip("gevent")
    assert run_python(PROGRAM.format(before=before, after=after)).stdout == "[True, True]\n"
