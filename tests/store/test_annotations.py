"""Scores are appended, have authors, can be withdrawn and may come before their run, on both engines."""

import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from support.agent_logs import Claude
from support.cli import codes
from support.effort import examples
from support.leaks import stored_text
from support.spans import LONG_AFTER, T0, TRACE, analyse, healthy_run, hex_id, root, span, write_otlp

import spanbook
from spanbook.features.scores.review_form import save_form
from spanbook.ingest.dialects import evaluations
from spanbook.ingest.dialects.translate import translate_records
from spanbook.model.records import Score, make_score
from spanbook.settings import Settings, load_settings
from spanbook.storage.parquet import segments
from spanbook.storage.parquet.manifest import read_manifest
from spanbook.storage.retention import prune
from spanbook.storage.store import Store

OTHER = "cd" * 16
STATE = "SELECT run, verdict, codes FROM runs ORDER BY run"


@pytest.fixture(params=["embedded", "clickhouse"])
def engine(request, monkeypatch):
    if request.param == "clickhouse":
        monkeypatch.setenv("SPANBOOK_STORE", request.getfixturevalue("clickhouse").url)
        monkeypatch.setattr("spanbook.storage.clickhouse.transaction.GRACE_SECONDS", 0)


@pytest.fixture
def runs(tmp_path):
    return write_otlp(tmp_path / "runs.json", [*healthy_run(verdict="pass"), *healthy_run(OTHER)])


def open_store(home, **policy):
    return Store(Settings(home=str(home), **policy), lambda: LONG_AFTER)


@pytest.mark.slow
def test_a_withdrawal_brings_back_the_verdict_before_and_then_the_runs_own(engine, runs, cli):
    cli("import", runs)
    before = cli.json("digest", TRACE)
    cli("score", TRACE, "verdict", "--author", "Reviewer one", "fail")
    cli("score", TRACE, "verdict", "pass")
    assert cli.json("digest", TRACE)["score_authors"] == {"verdict": "CLI"}
    assert "verdict is now fail" in cli("score", TRACE, "verdict", "--withdraw").out
    assert "verdict fail (by Reviewer one)" in cli("digest", TRACE).out
    assert cli.rows(STATE) == [[TRACE, "fail", ["false_success"]], [OTHER, None, []]]
    assert [run["run"] for run in cli.json("runs", "--verdict", "fail")["runs"]] == [TRACE]
    assert cli.rows("SELECT label, author FROM scores") == [["fail", "Reviewer one"]]
    cli("score", TRACE, "verdict", "--withdraw")
    assert cli.json("digest", TRACE) == before
    assert cli.rows("SELECT (SELECT count(*) FROM scores), count(*), count(withdraws) FROM annotations") == [[0, 4, 2]]
    assert "its own" in cli.error("score", TRACE, "verdict", "--withdraw")
    assert "no score 'stars'" in cli.error("score", TRACE, "stars", "--withdraw")
    assert "needs a value" in cli.error("score", TRACE, "stars")
    assert "takes no value" in cli.error("score", TRACE, "stars", "1", "--withdraw")


@pytest.mark.slow
def test_a_score_waits_for_its_run_and_goes_when_that_is_forgotten(engine, runs, cli):
    assert "waits" in cli("score", OTHER, "verdict", "fail").out
    assert "not the start of a run id" in cli.error("score", OTHER[:31], "verdict", "fail")
    cli("import", runs)
    assert codes(cli.json("digest", OTHER)) == ["false_success"]
    cli("score", TRACE, "verdict", "fail")
    cli("forget", OTHER)
    assert cli.rows("SELECT run FROM annotations") == [[TRACE]]
    assert cli.rows(STATE) == [[TRACE, "fail", ["false_success"]]]
    assert "forgotten" in cli.error("score", OTHER, "stars", "1")


@pytest.mark.slow
def test_a_score_waits_for_a_session_whose_id_has_dashes_and_goes_with_age(engine, tmp_path, cli):
    session = "0b9f6c1e-52d7-4a83-9e10-7c3d5f2a8b64"
    for run in (session, OTHER):
        cli("score", run, "verdict", "fail")
    claude = Claude(tmp_path / "claude", session=session)
    claude.ask()
    claude.answer()
    cli("import", tmp_path / "claude")
    assert cli.rows("SELECT run, verdict FROM runs") == [[session, "fail"]]
    assert cli.rows("SELECT run FROM scores ORDER BY run") == [[session], [OTHER]]
    assert prune(Store(load_settings(retain_summaries="1d"), lambda: 2 * LONG_AFTER), trust_clock=True).summaries == 2
    assert cli.rows("SELECT count(*) FROM annotations") == [[0]]


@pytest.mark.slow
def test_scores_neither_read_nor_write_the_runs_spans_or_calls(home, runs, cli):
    cli("import", runs)
    hidden = {path: path.read_bytes() for table in ("spans", "calls") for path in home.glob(f"segments/*.{table}.*")}
    for path in hidden:
        path.write_bytes(b"unreadable")
    for number in range(2 * segments.MERGE_WIDTH):
        cli("score", TRACE, "verdict", ("pass", "fail")[number % 2])
    assert len(hidden) == 2 and {*home.glob("segments/*.spans.*"), *home.glob("segments/*.calls.*")} == set(hidden)
    assert cli.rows(STATE)[0] == [TRACE, "fail", ["false_success"]]
    assert len(list(home.glob("segments/*.runs.*"))) == 2


@pytest.mark.slow
def test_many_amended_summaries_are_merged_back(home, runs, cli, monkeypatch):
    monkeypatch.setattr(segments, "MAX_DEAD_RUNS", 1)
    cli("import", runs)
    for run in (TRACE, OTHER):
        cli("score", run, "verdict", "fail")
    assert not any(segment.amendment for segment in read_manifest(str(home)).segments)
    assert cli.rows("SELECT count(*) FROM runs JOIN scores USING (run) WHERE verdict = 'fail'") == [[2]]


@pytest.mark.slow
def test_authors_and_withdrawals_survive_export_and_import(home, runs, cli, tmp_path):
    cli("import", runs)
    cli("score", TRACE, "stars", "5", "--author", "someone@example.com")
    cli("score", TRACE, "verdict", "fail")
    cli("score", TRACE, "verdict", "--withdraw")
    cli("score", "ef" * 16, "stars", "1")
    assert "someone@" not in stored_text(home)
    cli("export", "-o", tmp_path / "all.jsonl")
    far = ("--home", tmp_path / "far")
    for _ in range(2):
        cli("import", tmp_path / "all.jsonl", *far)
    for query in (STATE, "SELECT * FROM annotations ORDER BY time_ns"):
        assert cli.json("sql", query, *far)["rows"] == cli.rows(query)


@pytest.mark.slow
def test_a_pruned_run_gets_its_own_verdict_back_and_old_scores_go(home, runs, cli):
    cli("import", runs)
    cli("score", TRACE, "verdict", "fail")
    cli("score", "ef" * 16, "stars", "1")
    assert prune(open_store(home, retain_detail="1d")).detail == 2
    open_store(home).add([span("late", "tool", 1, 2)])
    assert cli.rows(STATE)[0] == [TRACE, "fail", ["false_success"]]
    cli("score", TRACE, "verdict", "--withdraw")
    assert cli.rows(STATE)[0] == [TRACE, "pass", []]
    later = Store(Settings(home=str(home), retain_summaries="1d"), lambda: 2 * LONG_AFTER)
    assert prune(later, trust_clock=True).summaries == 3
    assert cli.rows("SELECT count(*) FROM annotations") == [[0]]


def verdict(label, at, within=""):
    return structs.replace(make_score(TRACE, "verdict", label, T0 + at), span_id=within and hex_id(within))


SPANS = [
    root(),
    span("callee", "run", 1, 500),
    span("check", "verifier", 600, 700, verdict="pass"),
    span("lost", "tool", 700, 800, "missing"),
]
SCORES = [
    verdict("fail", 1),
    verdict("pass", 2, "check"),
    verdict("fail", 3, "callee"),
    Score(TRACE, "verdict", T0 + 4, withdraws=T0 + 2),
    Score(TRACE, "verdict", T0 + 5, withdraws=T0 + 1),
]


@pytest.mark.slow
@examples(15)
@given(st.sets(st.integers(0, len(SCORES) - 1)), st.randoms())
def test_the_order_of_arrival_and_repetition_change_nothing(chosen, random):
    records = [*SPANS, *(SCORES[number] for number in chosen)]
    records += random.sample(records, 2)
    random.shuffle(records)
    with tempfile.TemporaryDirectory() as home:
        store = open_store(home)
        for first in range(0, len(records), 2):
            store.add([structs.replace(each) for each in records[first : first + 2]])
        with store.read() as snapshot:
            [row] = snapshot.structs("runs", "true")
            assert snapshot.rows("SELECT count(*) FROM annotations") == [(len(chosen),)]
    stands = [number for number, withdrawal in ((1, 3), (0, 4)) if number in chosen and withdrawal not in chosen]
    expected = SCORES[stands[0]].label if stands else "pass"
    assert row.verdict == expected
    assert row.findings == analyse([root(verdict=expected), *SPANS[1:]]).findings


@pytest.mark.slow
def test_a_form_that_is_sent_twice_acts_once(home, runs, cli):
    cli("import", runs)
    cli("score", OTHER, "verdict", "pass")
    store = open_store(home)
    for _ in range(2):
        save_form(store, {"run": OTHER, "verdict": "fail"})
    [[latest]] = cli.rows("SELECT time_ns FROM scores WHERE label = 'fail'")
    for _ in range(2):
        save_form(store, {"run": OTHER, "withdraw": f"{latest} verdict"})
    assert cli.rows("SELECT label FROM scores") == [["pass"]]


def test_the_sdk_names_its_service_or_a_person_and_delivery_carries_that(cli):
    spanbook.init("shop")
    spanbook.score("stars", 4, run=TRACE)
    spanbook.score("verdict", "pass", run=TRACE, author="reviewer")
    assert cli.rows("SELECT author FROM scores ORDER BY name") == [["shop"], ["reviewer"]]
    score = Score(TRACE, "stars", T0, 4.0, author="reviewer")
    assert score in translate_records([evaluations.as_log(score, {"service.name": "shop"})])


def test_forget_removes_a_score_that_waits_for_its_run(cli, home):
    cli("score", "ef" * 16, "note", "a private remark")
    assert "Forgot 1 score" in cli("forget", "EFEFEFEF-EFEF-EFEF-EFEF-EFEFEFEFEFEF").out
    assert cli.rows("SELECT count(*) FROM annotations") == [[0]]
    assert not list(home.glob("segments/*.scores.parquet"))
    assert "is not the start of a run id" in cli("forget", "ab" * 16, code=2).err


def test_the_command_line_trims_an_id_and_says_when_it_cut_a_label(cli):
    given = (f" {'ab' * 16}\n", "remark")
    assert "was not kept" in cli("score", *given, "first line\nsecond line").out
    assert "was not kept" not in cli("score", *given, "write to ann@example.org ").out
