"""A wall clock that jumps changes no duration, and loses no run."""

import pytest
from support.spans import T0, TRACE, healthy_run

import spanbook
from spanbook.model.records import MINUTE, SECOND
from spanbook.queries.digest import digest
from spanbook.settings import Settings
from spanbook.store.store import Store
from spanbook.testing import FakeClock

YEAR = 365 * 1440 * MINUTE


class JumpingClock(FakeClock):
    jump_ns = 0

    def time_ns(self):
        return super().time_ns() + self.jump_ns


@pytest.mark.parametrize("jump_ns", [-50 * YEAR, -60 * MINUTE, 60 * MINUTE, 50 * YEAR])
def test_a_jump_during_a_run_changes_no_duration_or_cost(jump_ns, cli):
    spanbook.init("job", clock=(clock := JumpingClock()))
    with spanbook.run("r") as run, spanbook.llm("gpt-4.1-mini") as call:
        clock.jump_ns = jump_ns
        clock.advance(2)
        spanbook.log("midway")
        call.usage(input=1_000_000, output=0)
    with spanbook.run("afterwards"), spanbook.tool("t"):
        pass
    [[duration_ns, cost]] = cli.rows(f"SELECT duration_ns, cost_nanos FROM runs WHERE run = '{run.id}'")
    assert (duration_ns // SECOND, cost, cli.total()["runs"], cli.json("check")["ok"]) == (2, 400_000_000, 2, True)


@pytest.mark.parametrize("jump_ns", [-YEAR, YEAR])
def test_a_run_that_was_folded_under_a_wrong_clock_is_whole_once_its_root_arrives(jump_ns, home):
    now, (top, *others) = T0 + jump_ns, healthy_run()
    store = Store(Settings(home=str(home)), lambda: now)
    store.add(others)
    store.refresh()
    now = T0 + MINUTE
    store.add([top])
    with store.read() as snapshot:
        result = digest(snapshot, TRACE)
    assert (result.stop_reason, result.spans, result.findings) == ("done", 5, [])
