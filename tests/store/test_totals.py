"""The totals that are kept beside full segments give what a scan of their rows does, whatever happens to those."""

import random
from datetime import UTC, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs
from support.spans import LONG_AFTER, T0, chat, hex_id, retry, root, tool
from support.varied_runs import varied_runs

from spanbook.errors import SpanbookError
from spanbook.features.runs.listings import list_runs, run_entry
from spanbook.features.shared.filters import RunFilter
from spanbook.features.stats.stats import stats
from spanbook.features.usage.usage import usage
from spanbook.model import attrs
from spanbook.model.records import MINUTE, UNREADABLE_SCORE, make_score
from spanbook.settings import Settings
from spanbook.storage.erasure import forget_run
from spanbook.storage.parquet import engine
from spanbook.storage.parquet.manifest import read_manifest
from spanbook.storage.parquet.tables import ParquetSnapshot
from spanbook.storage.retention import prune
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import Store

HOUR_MS = 3_600_000
RUNS_IN_A_BATCH = 12
ZONES = [UTC, ZoneInfo("Asia/Kathmandu"), timezone(timedelta(minutes=7))]
GROUPINGS = [[], ["model"], ["hour"], ["day", "provider"], ["block"], ["tool", "host"], ["month"], ["release"]]


@pytest.fixture
def store(home, monkeypatch):
    monkeypatch.setattr(ParquetSnapshot, "full_rows", 50)
    return Store(Settings(home=str(home)), lambda: LONG_AFTER)


def run_id(number):
    return hex_id(f"run {number}", 16)


def odd_call(chance, number, label):
    start = number * HOUR_MS // 20 + chance.randrange(HOUR_MS // 6)
    given = {
        "model": chance.choice(["gpt-4.1-mini", "gpt-4.1-mini", "unpriced"]),
        "input": chance.choice([100, 2000, None]),
        "output": chance.choice([10, 70, None]),
        "read": chance.choice([None, 50]),
        attrs.USAGE_AT_LEAST: chance.choice([None, None, True]),
    }
    return chat(label, start, start + 5, trace=run_id(number), response=f"msg_{run_id(number)}{label}", **given)


def batch(chance, first):
    records = []
    for number in range(first, first + RUNS_IN_A_BATCH):
        start, trace = number * HOUR_MS // 20, run_id(number)
        records += [root(start, start + HOUR_MS // 5, trace=trace, dropped=chance.choice([0, 0, 0, 2]))]
        records[-1].resource = {"service.version": str(number % 2)}
        outcome = {"status": chance.choice(["ok", "error"]), "events": [retry(start)] * chance.randrange(3)}
        records += [
            tool("t", start, start + 1, trace=trace, **outcome),
            *(odd_call(chance, number, f"c{n}") for n in range(4)),
        ]
        records += [make_score(trace, UNREADABLE_SCORE, 1, T0)] * (number % 11 == 0)
    return records


def with_totals(store):
    return [segment for segment in read_manifest(store.home).segments if segment.totals]


def assert_same_as_a_scan(store, chance, monkeypatch):
    def moment():
        return chance.choice([None, T0 + chance.randrange(-20, 140) * MINUTE])

    for by in GROUPINGS:
        where = RunFilter(since_ns=moment(), until_ns=moment(), model=chance.choice([None, None, "unpriced"]))
        zone = chance.choice(ZONES)
        with store.read() as snapshot, monkeypatch.context() as patched:
            quick = usage(snapshot, by, where, zone)
            patched.setattr(ParquetSnapshot, "totals", Snapshot.totals)
            assert quick == usage(snapshot, by, where, zone), (by, where, zone)
    for by, where in ((["model", "release"], RunFilter()), (["tool"], RunFilter(release="1"))):
        with store.read() as snapshot, monkeypatch.context() as patched:
            quick = stats(snapshot, by, where)
            patched.setattr(ParquetSnapshot, "totals", Snapshot.totals)
            assert quick.groups and quick == stats(snapshot, by, where), by
    with store.read() as snapshot:
        rows = sorted(snapshot.structs("runs", "true"), key=lambda row: (-row.start_ns, row.run))
        for limit, offset in ((1, 0), (5, 9), (50, 0)):
            listed = list_runs(snapshot, RunFilter(), limit, offset=offset)
            assert (listed.runs, listed.total) == (list(map(run_entry, rows[offset : offset + limit])), len(rows))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_totals_stay_exact(store, monkeypatch, seed):
    chance = random.Random(seed)

    def fall_behind():
        monkeypatch.setattr(engine, "_COMMAND_ALLOWANCE", 0)
        store.add([odd_call(chance, 20, "appended")])
        assert read_manifest(store.home).behind()

    def delete_old_spans():
        prune(Store(structs.replace(store.settings, retain_detail="1d"), store.now_ns), apply=True, trust_clock=True)

    for change in (
        lambda: [store.add(batch(chance, first)) for first in range(0, 3 * RUNS_IN_A_BATCH, RUNS_IN_A_BATCH)],
        lambda: store.add([odd_call(chance, 3, "late"), odd_call(chance, 15, "late")]),
        lambda: store.reprice([run_id(4), run_id(30)]),
        fall_behind,
        store.catch_up,
        lambda: forget_run(store, run_id(5)),
        delete_old_spans,
    ):
        change()
        assert with_totals(store)
        assert_same_as_a_scan(store, chance, monkeypatch)


def test_usage_reads_totals_and_not_rows(store, home):
    store.add(batch(random.Random(0), 0))
    for path in [*home.glob("segments/*.calls.parquet"), *home.glob("segments/*.runs.parquet")]:
        path.unlink()
    with store.read() as snapshot:
        assert usage(snapshot, ["day", "model"], RunFilter(), UTC).total.llm_calls == 4 * RUNS_IN_A_BATCH


def test_the_last_run_is_found_without_the_older_segments(store, home):
    store.add(batch(random.Random(0), 0))
    [older] = home.glob("segments/*.runs.parquet")
    store.add(batch(random.Random(0), 100))
    older.unlink()
    with store.read() as snapshot:
        assert snapshot.latest_runs(1)[0] == [run_id(100 + RUNS_IN_A_BATCH - 1)]


def test_a_listed_run_has_all_that_its_whole_row_gives(store):
    store.add(varied_runs()[0])
    with store.read() as snapshot:
        whole = {row.run: run_entry(row) for row in snapshot.structs("runs", "true")}
        assert {each.run: each for each in list_runs(snapshot, RunFilter(), 1000).runs} == whole


def test_a_store_without_totals_gets_them_with_its_next_change(store, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(ParquetSnapshot, "full_rows", 10**6)
        store.add(batch(random.Random(0), 0))
    assert not with_totals(store)
    store.add([root()])
    assert len(with_totals(store)) == 1


@pytest.mark.slow
def test_sums_past_64_bits_are_exact(store):
    calls = [chat(f"c{n}", n, n + 1, **{attrs.REPORTED_USD: 999_999}) for n in range(9300)]
    store.add([root(), *calls])
    with store.read() as snapshot:
        [(plain,)] = snapshot.rows("SELECT sum(cost_nanos) FROM calls")
        assert snapshot.rows(f"SELECT sum(cost_nanos) FROM ({snapshot.totals('calls')})") == [(plain,)]
    assert plain > 2**63 and with_totals(store)


def test_damaged_totals_are_named(store, home):
    store.add(batch(random.Random(0), 0))
    [path] = home.glob("segments/*.totals_of_calls.parquet")
    path.write_bytes(path.read_bytes().replace(b"gpt", b"gpx") + b" ")
    with pytest.raises(SpanbookError, match="is damaged"), store.read() as snapshot:
        usage(snapshot, ["model"], RunFilter(), UTC)
