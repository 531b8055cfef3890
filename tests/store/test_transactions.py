"""The store's contents depend only on the set of records that has arrived."""

import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from support.effort import examples
from support.spans import LONG_AFTER, T0, TRACE, chat, healthy_run, hex_id, root, span, tool, write_otlp

from spanbook.model.records import MINUTE, Log, make_score
from spanbook.settings import Settings
from spanbook.storage import spool
from spanbook.storage.parquet import segments, sorting
from spanbook.storage.parquet.manifest import read_manifest
from spanbook.storage.parquet.tables import ParquetSnapshot
from spanbook.storage.store import Store

UNIQUE = "msg_01a2b3c4d5e6f7"
LONE, FORK = "cd" * 16, "ef" * 16

RECORDS = [
    root(0, None),
    root(input=300, output=23),
    span("step", "step", 0, 900),
    chat("far", 0, 400, "step", response=UNIQUE, output=13),
    chat("other", 500, 900, "step", input=200),
    chat("inner", 510, 890, "other", input=200),
    tool("t", 400, None, "step"),
    tool("t", 400, 500, "step", status="error"),
    chat("near", 1, 399, None, trace=LONE, response=UNIQUE, nearness=1),
    root(2000, 3000, trace=FORK),
    chat("copy", 2000, 2001, trace=FORK, response=UNIQUE),
    tool("twin", 2001, 2002, trace=FORK),
    tool("twin", 2003, 2004, trace=FORK),
    make_score(TRACE, "verdict", "pass", T0),
    make_score(TRACE, "verdict", "fail", T0 + 1),
    Log(T0, "INFO", "linked", trace_id=TRACE),
    Log(T0, "INFO", "unlinked"),
]


def open_store(home, now_ns=LONG_AFTER):
    return Store(Settings(home=str(home)), lambda: now_ns)


def contents(batches, **how):
    with tempfile.TemporaryDirectory() as home:
        store = open_store(home)
        for batch in batches:
            store.add([structs.replace(record) for record in batch], **how)
        with store.read() as snapshot:
            views = ("traces", "claims", "spans", "scores", "logs")
            return {view: sorted(map(repr, snapshot.structs(view, "true"))) for view in views}


@st.composite
def deliveries(draw):
    """Some of the records, and those again shuffled, repeated and split into batches."""
    chosen = [record for record in RECORDS if draw(st.integers(0, 7)) < 7] or RECORDS
    stream = draw(st.permutations(chosen + draw(st.lists(st.sampled_from(chosen), max_size=5))))
    cuts = sorted(draw(st.sets(st.integers(1, len(stream)), min_size=1, max_size=7)))
    return chosen, [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@pytest.mark.slow
@examples(40)
@given(deliveries(), st.booleans())
def test_order_batching_repetition_and_drafts_change_nothing(delivery, is_drafted):
    chosen, batches = delivery
    assert contents(batches, is_one_of_many=is_drafted) == contents([chosen])


@pytest.mark.slow
def test_a_call_in_several_traces_is_counted_in_one_with_the_nearest_usage(home, cli):
    for record in reversed(RECORDS):
        open_store(home).add([structs.replace(record)])
    assert cli.rows("SELECT run, llm_calls, output, verdict FROM runs ORDER BY run") == [
        [TRACE, 2, 20, "fail"],
        [FORK, 0, None, None],
    ]
    assert cli.json("show", LONE)["spans"][0]["name"] == "near"


def test_a_late_parent_heals_the_trace(tmp_path, cli):
    top, middle, leaf = root(), span("middle", "step", 0, 9), tool("leaf", 0, 9, "middle")
    cli("import", write_otlp(tmp_path / "leaf", [leaf]))
    assert len(cli.json("runs")["runs"]) == 1
    cli("import", write_otlp(tmp_path / "top", [top]))
    assert cli.json("check", code=1)["problems"][0]["span"] == hex_id("leaf")
    cli("import", write_otlp(tmp_path / "middle", [middle]))
    assert cli.json("check")["ok"]


def test_a_run_without_an_end_turns_unknown_as_time_passes(home):
    open_store(home, T0).add([tool("t", 0, 1)])
    seen = []
    for minutes in (29, 31):
        store = open_store(home, T0 + minutes * MINUTE)
        store.refresh()
        with store.read() as snapshot:
            seen += snapshot.rows("SELECT stop_reason FROM runs")
    assert seen == [("running",), ("unknown",)]
    assert read_manifest(str(home)).due(LONG_AFTER) == []


@pytest.mark.slow
def test_small_segments_are_merged_and_their_files_removed(home, cli):
    store = open_store(home)
    for number in range(20):
        store.add([*healthy_run(hex_id(str(number), 16)), Log(T0 + number, "INFO", "event")])
    manifest = read_manifest(str(home))
    assert len(manifest.segments) < 2 * segments.MERGE_WIDTH
    assert len(list(home.glob("segments/*"))) == sum(len(segment.rows) for segment in manifest.segments)
    assert (cli.total()["runs"], cli.total()["spans"], cli.json("logs")["total"]) == (20, 100, 20)


def test_a_late_span_does_not_rewrite_the_segment_of_its_run(home, cli, monkeypatch):
    monkeypatch.setattr(segments, "MAX_DEAD_RUNS", 2)
    traces = [hex_id(str(number), 16) for number in range(10)]
    store = open_store(home)
    store.add([each for trace in traces for each in healthy_run(trace)])
    original = set(home.glob("segments/*"))
    store.add([tool("late", 0, 1, trace=trace) for trace in traces[:2]])
    assert original < set(home.glob("segments/*"))
    assert cli.total()["tool_calls"] == 12

    store.add([tool("late", 0, 1, trace=traces[2])])
    assert not original & set(home.glob("segments/*"))
    assert (cli.total()["runs"], cli.total()["tool_calls"]) == (10, 13)


def test_the_dead_runs_of_all_segments_together_are_bounded(home, cli, monkeypatch):
    monkeypatch.setattr(segments, "_DEAD_IN_ALL", 2)
    monkeypatch.setattr(segments, "_DEAD_PER_SEGMENT", 0)
    traces = [hex_id(str(number), 16) for number in range(8)]
    store = open_store(home)
    for half in (traces[:4], traces[4:]):
        store.add([each for trace in half for each in healthy_run(trace)])
    store.add([tool("late", 0, 1, trace=trace) for trace in traces[2:5]])
    assert [each.dead for each in read_manifest(str(home)).segments if each.dead] == [[traces[4]]]
    assert cli.rows("SELECT count(*), sum(tool_calls) FROM runs") == [[8, 11]]


def test_a_reader_keeps_its_files_while_they_are_replaced(home):
    open_store(home).add(healthy_run())
    with open_store(home).read() as snapshot:
        open_store(home).add([tool("late", 0, 1)])
        assert snapshot.rows("SELECT count(*) FROM spans") == [(5,)]


def test_a_large_shuffled_import_is_regrouped_by_run(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(spool, "BATCH_RECORDS", 40)
    spans = sorted((each for n in range(30) for each in healthy_run(hex_id(str(n), 16))), key=lambda each: each.name)
    assert cli.json("import", write_otlp(tmp_path / "in.json", spans))["runs"] == 30
    assert (cli.total()["spans"], cli.total()["cost"]["usd"]) == (150, pytest.approx(30 * 0.000112))


@pytest.mark.parametrize("name", ["it's [a] store*", "year=2027"])
def test_the_store_can_be_in_a_folder_of_any_name(tmp_path, cli, monkeypatch, name):
    monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / name))
    cli("import", write_otlp(tmp_path / "in.json", healthy_run()))
    assert cli.json("digest")["spans"] == cli.rows("SELECT count(*) FROM spans")[0][0] == 5


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda home: (home / "manifest.json").write_text('{"version": 99, "segments": 1}'), "newer Spanbook"),
        (lambda home: (home / "manifest.json").write_text("{"), "damaged"),
        (lambda home: (home / "manifest.json").unlink(), "missing"),
        (lambda home: next(home.glob("segments/*.runs.parquet")).write_text("x"), "runs.parquet"),
    ],
)
def test_a_damaged_store_is_named_and_left_alone(tmp_path, home, cli, damage, cause):
    path = write_otlp(tmp_path / "in.json", healthy_run())
    cli("import", path)
    damage(home)
    files = set(home.glob("segments/*"))
    assert cause in cli.error("digest")
    assert cause in cli.error("import", path)
    assert set(home.glob("segments/*")) == files


@pytest.mark.parametrize("before", [[], [span("step", "step", 0, 900)]])
def test_a_drafted_run_is_analysed_again_if_the_store_has_more_of_it(tmp_path, before):
    store, spans = open_store(tmp_path), [root(), chat("call", 0, 400)]
    store.add(before)
    store.add(spans, is_one_of_many=True)
    with store.read() as snapshot:
        assert snapshot.rows("SELECT spans, llm_calls FROM runs") == [(2 + len(before), 1)]


@pytest.mark.slow
def test_a_merge_in_slices_keeps_every_row_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "_SLICE_VALUES", 130)
    store, traces = open_store(tmp_path), [f"{number * 7 % 31 + 1:032x}" for number in range(30)]
    for first in range(segments.MERGE_WIDTH):
        store.add(each for trace in traces[first::6] for each in (root(trace=trace), tool("t", 1, 2, trace=trace)))
    assert len(read_manifest(str(tmp_path)).segments) == 1
    with store.read() as snapshot:
        assert snapshot.rows("SELECT run, kind FROM spans") == [(t, k) for t in sorted(traces) for k in ("run", "tool")]


def test_runs_that_straddle_transactions_leave_no_dead_rows_in_full_segments(tmp_path, monkeypatch):
    monkeypatch.setattr(ParquetSnapshot, "full_rows", 20)
    store, traces = open_store(tmp_path), [f"{number + 1:032x}" for number in range(16)]
    for number in range(0, 14, 2):
        ending, whole, beginning = traces[number : number + 3]
        store.add([root(trace=ending), root(trace=whole), span("step", "step", 0, 900, trace=beginning)])
    full = [each for each in read_manifest(str(tmp_path)).segments if each.size >= 20]
    assert [each.dead for each in full] == [[]]
