"""A wall clock that jumps changes no duration, and loses no run."""

import os
import time

import pytest
from support.spans import T0, TRACE, healthy_run, root, write_otlp

import spanbook
from spanbook.features.digest.digest import digest
from spanbook.model.records import DAY, MINUTE, SECOND
from spanbook.settings import Settings
from spanbook.storage.retention import prune
from spanbook.storage.store import Store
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
def test_a_run_that_was_ingested_under_a_wrong_clock_is_whole_once_its_root_arrives(jump_ns, home):
    now, (top, *others) = T0 + jump_ns, healthy_run()
    store = Store(Settings(home=str(home)), lambda: now)
    store.add(others)
    store.refresh()
    now = T0 + MINUTE
    store.add([top])
    with store.read() as snapshot:
        result = digest(snapshot, TRACE)
    assert (result.stop_reason, result.spans, result.findings) == ("done", 5, [])


@pytest.fixture
def prune_at(home):
    """Prunes the runs of over 30 days, so many days from now."""
    start_ns = time.time_ns()

    def run(days, **options):
        result = prune(
            Store(Settings(home=str(home), retain_summaries="30d"), lambda: start_ns + days * DAY), **options
        )
        return result.summaries, result.doubted_days

    return run


@pytest.mark.slow
@pytest.mark.parametrize("is_ingested", [True, False])
def test_a_clock_far_ahead_deletes_nothing_and_is_forgotten_once_it_is_right(is_ingested, pending, prune_at, cli):
    pending()
    if is_ingested:
        cli("runs")
    assert [prune_at(days) for days in (3650, 3651, 7300, 1)] == [(0, 3650), (0, 3650), (0, 7299), (0, 0)]
    assert prune_at(31) == (1, 0)


def test_what_was_due_before_a_leap_is_still_deleted(stored, pending, prune_at):
    pending()
    assert prune_at(3650) == (3, 3650)


def test_a_clock_that_was_far_behind_makes_no_leap_by_coming_right(pending, prune_at):
    pending()
    assert [prune_at(days) for days in (1, -15000, 31)] == [(0, 0), (0, 0), (1, 0)]


@pytest.mark.slow
def test_a_long_pause_is_believed_on_request_or_after_a_week(pending, prune_at):
    pending()
    assert prune_at(90) == (0, 90)
    assert prune_at(90, trust_clock=True, apply=False) == (1, 0)
    assert [prune_at(96), prune_at(98)] == [(0, 90), (1, 0)]


def test_monthly_prunes_of_an_idle_store_are_no_leap(home, pending, prune_at):
    pending()
    assert [prune_at(days) for days in (1, 29, 60, 91)] == [(0, 0), (0, 0), (1, 0), (0, 0)]


def test_programs_that_wrote_all_along_show_that_the_time_has_passed(home, pending, prune_at):
    for days in (0, 30, 60):
        earlier = set(home.glob("journal/*"))
        pending()
        for path in set(home.glob("journal/*")) - earlier:
            os.utime(path, (time.time() + days * 86400,) * 2)
    assert prune_at(90) == (3, 0)


@pytest.mark.slow
def test_the_command_and_the_doctor_name_a_leap(pending, home, cli):
    pending()
    for path in home.glob("journal/*"):
        os.utime(path, (time.time() - 400 * 86400,) * 2)
    assert "Nothing is due" in cli("prune", "--detail", "30d").out
    assert "the clock leapt 400 days" in cli("prune", "--detail", "0s", code=1).out
    assert "prune --trust-clock" in cli("doctor").out
    assert "Deleted the spans of 1 run" in cli("prune", "--detail", "0s", "--trust-clock").out
    assert "prune --trust-clock" not in cli("doctor").out


@pytest.mark.slow
def test_a_run_dated_in_the_future_is_last_only_while_it_is_alone(pending, cli, tmp_path):
    ahead_ms = (time.time_ns() + DAY - T0) // 10**6
    cli("import", write_otlp(tmp_path / "in.json", [root(ahead_ms, ahead_ms + 1, name="future")]))
    assert cli.json("digest")["name"] == "future"
    pending()
    assert cli.json("digest")["name"] == "pending"
    assert "1 run dated in the future" in cli("doctor").out
