"""Every query gives the same answer on both engines."""

import shutil
from contextlib import contextmanager

import pytest
from conformance import cases
from conformance.alert_cases import alerts_on_an_outage
from conformance.asking import KEY, Asker, differences, prepare
from conformance.incident_cases import batch_and_lost_usage, day_of_incidents
from conformance.inputs import write_inputs
from conformance.score_cases import SCORES
from conformance.sent import never_sent, read_sent
from support.more_agent_logs import write_log

from spanbook.storage.clickhouse.translation import translate


@pytest.fixture
def engine(tmp_path, home, capfd):
    """Each engine in turn has the same home folder, so that paths in answers are equal."""
    write_inputs(tmp_path / "in")

    @contextmanager
    def use(url=""):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SPANBOOK_STORE", url)
            patch.setenv("SPANBOOK_KEY", KEY)
            sent = tmp_path / f"sent-{len(list(tmp_path.glob('sent-*')))}"
            prepare(sent, patch.setattr)
            yield Asker(capfd, sent, url)
        shutil.rmtree(home)

    return use


def ask_everything(asker):
    asker.ask(cases.READING)
    asker.browse(cases.PATHS)
    asker.ask(SCORES)
    asker.ask([*cases.CHANGING, day_of_incidents, alerts_on_an_outage, batch_and_lost_usage])


def assert_equal_answers(engine, url, ask):
    with engine() as embedded:
        ask(embedded)
    with engine(url) as remote:
        ask(remote)
    found = [*embedded.faults, *remote.faults, *differences(embedded.answers, remote.answers)]
    assert not found, "\n".join(found[:40])
    return remote


def assert_nothing_is_left_out(asker):
    missing = list(never_sent(read_sent(asker.sent)))
    assert not missing, "add a case to tests/conformance/cases.py that sends:\n" + "\n".join(missing)


@pytest.mark.slow
def test_every_query_has_a_case_and_a_translation(engine):
    with engine() as asker:
        ask_everything(asker)
    assert not asker.faults
    assert_nothing_is_left_out(asker)
    for method, statements, parameters, _ in read_sent(asker.sent):
        for sql in statements:
            translate(f"SELECT * FROM runs WHERE {sql}" if method == "structs" else sql, parameters, str)


def test_the_engines_agree_on_every_query(engine, clickhouse):
    assert_nothing_is_left_out(assert_equal_answers(engine, clickhouse.url, ask_everything))


def test_a_single_server_agrees_too(engine, clickhouse):
    assert_equal_answers(
        engine, clickhouse.single_url, lambda asker: asker.ask([*cases.LOADING, *cases.ON_ANY_STORE, *cases.CHANGING])
    )


@pytest.mark.slow
def test_the_engines_agree_on_the_corpus(engine, clickhouse, corpus):
    def ask(asker):
        asker.ask([("import", corpus / name) for name in ("frameworks", "coding-agents", "reference")])
        asker.ask([("import", corpus / name) for name in ("retail/runs.json", "incident")])
        asker.ask([*cases.ON_ANY_STORE, ("diagnose", "stable", "incident"), ("compare", "stable", "fixed")])
        with asker.store.read() as snapshot:
            runs = snapshot.rows("SELECT run FROM runs WHERE scenario IS NULL AND llm_calls > 0 ORDER BY run")
        asker.ask([("digest", run) for (run,) in runs[::6]])

    assert_equal_answers(engine, clickhouse.url, ask)


@pytest.mark.slow
def test_the_engines_agree_on_a_bill_with_unlogged_calls(engine, clickhouse):
    questions = [("import", write_log("qwen-code")), ("usage",), ("usage", "--by", "service,block")]
    assert_equal_answers(engine, clickhouse.url, lambda asker: asker.ask(questions))


def test_a_query_without_a_case_is_noticed(tmp_path):
    (tmp_path / "features").mkdir()
    (new := tmp_path / "features/new.py").write_text(
        "def ask(snapshot, order):\n"
        "    snapshot.rows('SELECT 1 FROM runs' + (' ORDER BY name' if order else ''))\n"
        "    snapshot.structs('spans', 'true')\n"
    )
    sent = [("rows", ["SELECT 1 FROM runs"], None, [f"{new}:2"])]
    assert set(never_sent(sent, tmp_path)) == {
        "features/new.py:2: ' ORDER BY name'",
        "features/new.py:3: snapshot.structs",
    }
