"""The new spans of a large run are appended. Its summary is marked until it catches up, and is then exact."""

import json
import random
import time

import duckdb
import pytest
from msgspec import structs
from support.spans import T0, TRACE, chat, hex_id, root, span, tool

from spanbook.features.usage import operations as usage_operations
from spanbook.model.records import SECOND, Score
from spanbook.settings import Settings
from spanbook.storage import run_batch
from spanbook.storage.parquet import appending, engine, segments
from spanbook.storage.parquet.transaction import ParquetTransaction
from spanbook.storage.retention import prune
from spanbook.storage.store import Store

OTHER = "cd" * 16


class Clock:
    def __init__(self, now_ns):
        self.now_ns = now_ns

    def __call__(self):
        return self.now_ns


def calls(numbers, trace=TRACE, **given):
    return [chat(f"c{n}", n, n + 1, trace=trace, response=f"{trace}{n}", **given) for n in numbers]


def table(store, view):
    with store.read() as snapshot:
        return sorted(snapshot.structs(view, "true"), key=repr)


def stored_bytes(home):

    return repr([duckdb.read_parquet(str(path)).fetchall() for path in home.glob("segments/*.parquet")])


@pytest.fixture
def analysed(monkeypatch):
    """The number of spans in each analysis."""
    sizes, examine = [], run_batch.examine

    def counted(run_id, spans, *rest):
        sizes.append(len(spans))
        return examine(run_id, spans, *rest)

    monkeypatch.setattr(run_batch, "examine", counted)
    return sizes


@pytest.fixture
def all_runs_are_large(monkeypatch):
    monkeypatch.setattr(appending, "SMALL_RUN", 0)


@pytest.fixture
def behind(home, all_runs_are_large):
    """A store whose run has 20 model calls in its summary, and 2 more appended. Its clock is ahead of the commands'."""
    store = Store(Settings(home=str(home)), Clock(time.time_ns() + 600 * SECOND))
    store.add([root(), *calls(range(20)), tool("slow", 0, None)])
    store.add([*calls(range(19, 22), session="late"), tool("slow", 0, 5)])
    assert list(store.engine.manifest().behind()) == [TRACE]
    return store


@pytest.mark.slow
def test_a_large_open_run_is_analysed_no_more_than_a_small_one(tmp_path, analysed):
    def spans_analysed(size):
        store = Store(Settings(home=str(tmp_path / str(size))), clock := Clock(T0))
        store.add(calls(range(size)))
        analysed.clear()
        for number in range(size, size + 12):
            clock.now_ns += 3 * SECOND
            store.add(calls([number]))
            store.refresh()
        return sum(analysed)

    # Ten times the spans, and one analysis in those 36 seconds in place of twelve.
    assert (spans_analysed(320), spans_analysed(3200)) == (sum(range(321, 333)), 3212)


def test_many_open_runs_catch_up_at_a_bounded_pace(home, analysed, monkeypatch):
    monkeypatch.setattr(engine, "_COLLECTOR_ALLOWANCE", 100)
    monkeypatch.setattr(appending, "_DUE_AT_ONCE", 100)
    store, runs = Store(Settings(home=str(home)), clock := Clock(T0), role="collector"), range(40)
    for numbers in (range(9), [9]):
        analysed.clear()
        store.add([each for run in runs for each in calls(numbers, hex_id(str(run), 16))])
    assert analysed == []
    clock.now_ns += SECOND
    store.update_summaries()
    store.update_summaries()
    assert analysed == [10] * 5
    # A command has a larger allowance, so it finds no small run behind.
    Store(store.settings, clock).refresh()
    assert [(row.spans, row.behind) for row in table(store, "runs")] == [(10, False)] * 40


def test_runs_that_end_together_are_all_exact_when_a_command_reads(home, monkeypatch, all_runs_are_large):
    monkeypatch.setattr(appending, "ENDED_AT_ONCE", 1)
    store, runs = Store(Settings(home=str(home)), Clock(T0)), [hex_id(str(run), 16) for run in range(3)]
    store.add([each for run in runs for each in calls(range(9), run)])
    store.add([root(trace=run) for run in runs])
    assert len(store.engine.manifest().behind()) == 2
    store.refresh()
    assert [(row.spans, row.ended, row.behind) for row in table(store, "runs")] == [(10, True, False)] * 3


class Killed(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_any_order_batching_and_kill_gives_the_rows_of_one_batch(tmp_path, monkeypatch, all_runs_are_large, seed):
    monkeypatch.setattr(segments, "MERGE_WIDTH", 3)
    dice, commit = random.Random(seed), ParquetTransaction._commit

    def records():
        found = [Score(TRACE, "verdict", T0, 1.0, "pass")]
        for trace in (TRACE, OTHER):
            found += [root(end=None, trace=trace), root(trace=trace), *calls(range(12), trace), *calls(range(4), trace)]
            found += [tool(f"t{n}", n, end, trace=trace) for n in range(4) for end in (None, n + 1)]
            # Two spans with one id, a revised span, and a call that both runs describe.
            found += [tool("twin", n, 9, trace=trace) for n in (1, 2)]
            found += [chat("revised", 1, 2, trace=trace, output=n + 1, revision=n) for n in range(2)]
            found += [chat("shared", 30, 31, trace=trace, response="shared")]
        return found

    def commit_or_die(engine, *arguments):
        if dice.random() < 0.15:
            raise Killed
        commit(engine, *arguments)

    whole, store = (Store(Settings(home=str(tmp_path / name)), Clock(T0 + SECOND)) for name in ("whole", "parts"))
    whole.add(records())
    monkeypatch.setattr(ParquetTransaction, "_commit", commit_or_die)
    waiting, was_behind = records(), False
    dice.shuffle(waiting)
    while waiting:
        store.now_ns.now_ns += dice.choice((0, 0, 0, SECOND))
        size = dice.randint(1, 8)
        try:
            store.add(map(structs.replace, waiting[:size]))
            del waiting[:size]
            store.refresh()
        except Killed:
            continue
        was_behind |= bool(store.engine.manifest().behind())
    monkeypatch.setattr(ParquetTransaction, "_commit", commit)
    assert was_behind
    assert table(store, "spans") == table(whole, "spans")
    store.now_ns.now_ns += 10 * SECOND
    store.refresh()
    for view in ("traces", "claims", "spans", "scores"):
        assert table(store, view) == table(whole, view)
    assert not any(each.appended for each in store.engine.manifest().segments)


def test_a_run_catches_up_when_its_writer_dies(home, all_runs_are_large):
    store = Store(Settings(home=str(home)), Clock(T0))
    store.add(calls(range(20)))
    store.add([tool("stuck", 21, None, writer="gone")])
    assert store.engine.manifest().behind()
    store.refresh()
    [row] = table(store, "runs")
    assert (row.stop_reason, row.spans, row.behind) == ("crashed", 21, False)


@pytest.mark.slow
def test_lists_and_totals_say_that_a_summary_is_behind(behind, cli, monkeypatch):
    monkeypatch.setattr(usage_operations, "_MOST_SPANS_WAITED_FOR", 20)
    assert "not yet counted" in cli.json("overview")["notes"][-1]
    [entry] = cli.json("runs")["runs"]
    assert (entry["behind"], entry["llm_calls"], entry["tokens"]["at_least"]) == (True, 20, True)
    for command in ("runs", "usage", "stats"):
        text = cli(command).out
        assert "≥" in text
        assert "not yet counted" in " ".join(text.split())
        assert "Records are missing" not in text
    assert "not yet counted" in cli.json("usage", "--since", "1h")["notes"][-1]
    assert cli.rows("SELECT behind, complete, spans FROM runs") == [[True, False, 22]]
    assert cli.rows("SELECT count(*), count(end_ns) FROM spans") == [[24, 24]]


def test_the_bill_counts_the_newest_calls(behind, cli):
    report = cli.json("usage")
    assert (report["total"]["llm_calls"], report["notes"]) == (22, [])
    assert not behind.engine.manifest().behind()


def test_sessions_say_that_a_summary_is_behind(home, all_runs_are_large, cli):
    store = Store(Settings(home=str(home)), Clock(time.time_ns() + 600 * SECOND))
    store.add([root(session="s"), *calls(range(20))])
    store.add(calls([20]))
    result = cli.json("sessions")
    assert result["total"] == 1
    assert "not yet counted" in result["notes"][-1]


@pytest.mark.parametrize("reference", ["last", TRACE[:8]])
def test_a_question_about_one_run_sees_all_its_spans(behind, cli, reference):
    digest = cli.json("digest", reference)
    assert (digest["spans"], digest["llm_calls"], digest["tokens"]["at_least"]) == (24, 22, False)


def test_a_digest_says_so_if_its_run_cannot_catch_up(behind, cli, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(ParquetTransaction, "_commit", full)
    digest = cli.json("digest")
    assert (digest["llm_calls"], digest["tokens"]["at_least"]) == (20, True)
    assert any("not yet counted" in note for note in digest["notes"])
    assert len(cli.json("show")["spans"]) == 24


def test_export_and_reanalyze_see_appended_spans(behind, cli, tmp_path):
    cli("export", "--output", path := tmp_path / "out.jsonl")
    assert json.dumps(hex_id("c21")) in path.read_text()
    behind.add(calls([22]))
    cli("reanalyze")
    assert cli.rows("SELECT behind, llm_calls FROM runs") == [[False, 23]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [f"forget {TRACE}", "forget --session late", "prune --summaries 1s", "prune --detail 1s"]
)
def test_deleting_reaches_appended_spans(behind, cli, home, command):
    behind.add(calls(range(20), OTHER))
    behind.add([tool("noted", 1, 2, note="secret-name"), *calls([20], OTHER)])
    assert "secret-name" in stored_bytes(home)
    cli(*command.split())
    assert "secret-name" not in stored_bytes(home)
    assert cli.rows("SELECT count(*) FROM spans") == [[21 if "forget" in command else 0]]


def test_a_collector_does_not_prune_a_run_that_is_behind(behind):

    collector = Store(structs.replace(behind.settings, retain_detail="1s"), behind.now_ns, role="collector")
    assert (prune(collector).detail, len(table(behind, "spans"))) == (0, 24)


@pytest.mark.slow
def test_an_appended_span_of_a_forgotten_subject_erases_its_run(behind, cli):
    cli("forget", "--session", "gone")
    behind.add([tool("named", 1, 2, session="gone")])
    assert cli.rows("SELECT count(*) FROM spans") == [[0]]


@pytest.mark.slow
def test_an_appended_decision_is_audited_at_once_and_once(behind, cli):
    behind.add([span("ask", "approval", 1, 2, decision="denied")])
    assert behind.engine.manifest().behind()
    for _ in range(2):
        assert cli.rows("SELECT event, decision FROM audit") == [["approval", "denied"]]
        cli("reanalyze")


def test_a_verdict_on_a_run_that_is_behind_does_not_store_its_mark(behind):
    behind.add([Score(TRACE, "verdict", T0, 0.0, "fail")])
    with behind.read() as snapshot:
        assert snapshot.rows("SELECT verdict, behind, gaps FROM runs") == [("fail", True, 1)]
    behind.catch_up()
    assert [(row.verdict, row.behind, row.gaps) for row in table(behind, "runs")] == [("fail", False, 0)]
