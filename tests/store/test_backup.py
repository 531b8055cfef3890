"""`spanbook backup`, on both engines, at rest and under load."""

import os
import shutil
import signal
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support.asking import HEALTHY, fill
from support.fleet import KEY, contents
from support.server import Server, eventually, free_port, new_trace, protobuf
from support.spans import chat, root, tool
from support.talk import exchange, user

import spanbook
from spanbook.errors import SpanbookError
from spanbook.features.backup.backup import back_up
from spanbook.files import locked
from spanbook.privacy.keys import load_secret
from spanbook.settings import Settings, load_settings
from spanbook.storage.clickhouse import heartbeats
from spanbook.storage.clickhouse.home import home_id
from spanbook.storage.erasure import forget_run
from spanbook.storage.store import Store


@pytest.fixture(params=["embedded", "clickhouse"])
def engine(request, monkeypatch):
    """One machine's databases or a fleet's, as settings that are in the environment too."""
    chosen = {"SPANBOOK_KEY": KEY}
    if request.param == "clickhouse":
        chosen["SPANBOOK_STORE"] = request.getfixturevalue("clickhouse").url
        request.getfixturevalue("postgres")
    for name, value in chosen.items():
        monkeypatch.setenv(name, value)
    return chosen


@contextmanager
def on_another_machine(folder):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SPANBOOK_STORE", "SPANBOOK_CONTROL", "SPANBOOK_KEY"):
            patch.delenv(name, raising=False)
        patch.setenv("SPANBOOK_HOME", str(folder))
        yield


def record_a_talk(text, **settings):
    spanbook.init(record=True, **settings)
    with spanbook.run("talk") as run, spanbook.llm("gpt-4o", messages=[{"role": "user", "content": text}]):
        pass
    spanbook.shutdown()
    return run.id


@pytest.mark.slow
def test_a_backup_has_every_row_and_answers_as_the_store_does(engine, home, cli, monkeypatch):
    monkeypatch.setattr("spanbook.storage.clickhouse.snapshot._RUNS_IN_A_PART", 4)
    fill(home)
    record_a_talk("Where is my parcel?")
    cli("score", HEALTHY, "verdict", "fail")
    cli("forget", "--session", "chat-1")
    questions = [("runs", "--search=parcel"), ("stats",), ("dataset", "show", "sums")]
    cli(*questions[0])
    source = Store(load_settings())
    rows = contents(source)
    done = cli.json("backup", "copy")
    assert done["workspaces"][0]["rows"]["runs"] == len(rows["runs"]) > 10 and done["notes"] == []
    audit, answers = cli.json("audit"), [cli.json(*each) for each in questions]
    with on_another_machine("copy"):
        assert contents(Store(load_settings())) == rows
        assert cli.json("audit") == audit
        assert [cli.json(*each) for each in questions] == answers
        assert load_secret(load_settings()) == KEY
        # What was forgotten stays so.
        fill(Path("copy"))
        assert cli.json("runs", "--session=chat-1")["total"] == 0
    assert {path.stat().st_mode & 0o077 for path in Path("copy").rglob("*")} == {0}


@pytest.mark.slow
def test_runs_whose_spans_were_pruned_keep_their_figures(engine, home, cli, monkeypatch):
    fill(home)
    monkeypatch.setenv("SPANBOOK_RETAIN_DETAIL", "1s")
    cli("prune")
    rows = contents(Store(load_settings()))
    assert rows["outlines"] and not rows["spans"]
    cli("backup", "copy")
    assert contents(Store(Settings(home="copy"))) == rows


@pytest.mark.slow
def test_every_workspace_is_copied_with_its_own_settings_and_key(engine, home, cli, monkeypatch):
    (shop := home / "workspaces/shop").mkdir(parents=True)
    (shop / "spanbook.toml").write_text('retain_content = "7d"\n')
    fill(home)
    run = record_a_talk("In the shop", workspace="shop")
    secret = load_secret(load_settings(workspace="shop"))
    monkeypatch.setenv("SPANBOOK_WORKSPACE", "shop")
    spanbook.open().dataset_import("own", [{"input": "a"}])
    assert [each["name"] for each in cli.json("backup", "copy")["workspaces"]] == ["default", "shop"]
    with on_another_machine("copy"):
        assert [each["run"] for each in cli.json("runs", "--search=shop")["runs"]] == [run]
        assert [each["name"] for each in cli.json("dataset", "list")["datasets"]] == ["own"]
        assert (load_settings().retain_content, load_secret(load_settings())) == ("7d", secret)


def test_a_backup_does_not_lead_to_the_live_databases(home, cli, clickhouse, postgres):
    home.mkdir()
    settings = f'store = "{clickhouse.url}"\n"control"=\'{os.environ.pop("SPANBOOK_CONTROL")}\'\nkeep = ["a"]\n'
    (home / "spanbook.toml").write_text(settings + '[scrub]\nstore = "S-[0-9]+"\n')
    fill(home)
    cli("backup", "copy")
    assert Path("copy/spanbook.toml").read_text() == 'keep = ["a"]\n[scrub]\nstore = "S-[0-9]+"\n'
    assert spanbook.open("copy").dataset_show("sums").total == 2


def test_a_backup_is_restored_to_clickhouse_and_postgresql(home, cli, request, monkeypatch):
    monkeypatch.setenv("SPANBOOK_KEY", KEY)
    fill(home)
    answers = [cli.json("stats"), cli.json("dataset", "show", "sums")]
    cli("backup", "copy")
    request.getfixturevalue("postgres")
    monkeypatch.setenv("SPANBOOK_STORE", request.getfixturevalue("clickhouse").url)
    cli("copy", "--home", "copy")
    cli("copy", "--home", "copy")
    monkeypatch.setenv("SPANBOOK_HOME", "fresh")
    assert [cli.json("stats"), cli.json("dataset", "show", "sums")] == answers


@pytest.mark.slow
def test_the_store_is_left_as_it_was_even_with_a_journal_to_ingest(home, cli):
    def files():
        return {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"}

    fill(home)
    run, before = record_a_talk("Not ingested yet"), files()
    cli("backup", "copy")
    assert files() == before
    assert spanbook.open("copy").transcript(run).messages[0].text == "Not ingested yet"


def test_a_backup_that_fails_leaves_nothing(home, cli, tmp_path):
    assert "there is no store in" in cli.error("backup", "backups/copy")
    fill(home)
    assert "is in use" in cli.error("backup", home)
    assert "every workspace" in cli.error("backup", "backups/copy", "--workspace=default")
    damaged = next(home.glob("segments/*.spans.parquet"))
    damaged.write_bytes(damaged.read_bytes()[::-1])
    assert f"no backup was made: {damaged} is damaged" in cli.error("backup", "backups/copy")
    assert os.listdir("backups") == []


def test_a_collector_that_does_not_insert_its_journal_fails_the_backup(clickhouse, home, monkeypatch):
    monkeypatch.setattr("spanbook.storage.clickhouse.backup._COLLECTORS_SECONDS", 0.5)
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url)
    fill(home)
    Store(load_settings(home="other"), role="collector").check_writable()
    with pytest.raises(SpanbookError, match="1 collector did not insert"):
        back_up(load_settings(), "copy", lambda *_: None)


def test_a_backup_says_that_a_collector_is_down(clickhouse, home, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url)
    fill(home)
    Store(load_settings(home="other"), role="collector").check_writable()
    monkeypatch.setattr("spanbook.storage.clickhouse.heartbeats.SILENCE_SECONDS", 0)
    with Store(load_settings()).read() as snapshot:
        # Its heartbeat expires after an hour.
        heartbeats.beat(snapshot.server, home_id(os.path.abspath("other")), "gone")
    printed = cli("backup", "shown", code=1).out
    assert "Incomplete" in printed and "Verified" not in printed
    [note] = cli.json("backup", "copy", code=1)["notes"]
    assert note.startswith("default: 1 collector stopped")
    (again := Store(load_settings(home="other"), role="collector")).check_writable()
    again.leave()
    assert "Verified" in cli("backup", "whole").out
    Store(load_settings(home="lost"), role="collector").check_writable()
    with again.read() as snapshot:
        state, lost = snapshot.server.table("state"), home_id(os.path.abspath("lost"))
        snapshot.server.run(f"INSERT INTO {state} (name, value) VALUES ('collecting {lost}', 'false')")
    assert "Verified" in cli("backup", "without").out


def test_a_backup_says_that_it_could_not_compare_totals(clickhouse, home, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url)
    fill(home)

    def forget_meanwhile(*_):
        forget_run(Store(load_settings()), HEALTHY)

    [note] = back_up(load_settings(), "copy", forget_meanwhile).notes
    assert "were not compared" in note


@contextmanager
def under_load(servers):
    """Send runs in two halves, and yield the list of what has been acknowledged: each run, and its spans so far."""
    acknowledged, stop = [], threading.Event()

    def send(server):
        unfinished = []
        while not stop.wait(0.1):
            new = [new_trace() for _ in range(2)]
            spans = [each for run in new for each in exchange(run, [user(f"About {run[:6]}")], "Yes.")]
            spans += [tool("late", 5, 6, trace=run) for run in unfinished]
            assert server.post(protobuf(spans)).status == 200
            acknowledged.extend([(run, 2) for run in new] + [(run, 3) for run in unfinished])
            unfinished = new

    threads = [threading.Thread(target=send, args=[server]) for server in servers]
    for thread in threads:
        thread.start()
    try:
        yield acknowledged
        assert all(thread.is_alive() for thread in threads)
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.slow
def test_backups_under_load_each_have_all_that_was_acknowledged(engine, home, cli):
    homes, backups = ([home, home.with_name("other")], 2) if "SPANBOOK_STORE" in engine else ([home], 20)
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(each, "--record", **engine)) for each in homes]
        servers[0].send([root(), chat("chat", 0, 1)])
        acknowledged = stack.enter_context(under_load(servers))
        for _ in range(backups):
            before = dict(list(acknowledged))
            assert cli.json("backup", "copy")["notes"] == []
            with Store(Settings(home="copy")).read() as copy:
                stored = dict(copy.rows("SELECT run, count(*) FROM spans GROUP BY run"))
                assert stored == dict(copy.rows("SELECT run, spans FROM traces"))
                with_text = {run for (run,) in copy.rows("SELECT owner FROM content")}
            assert [run for run, spans in before.items() if stored.get(run, 0) < spans or run not in with_text] == []
            shutil.rmtree("copy")
    assert len(before) > 4 and [server.errors() for server in servers] == [""] * len(servers)


@pytest.mark.slow
def test_a_restore_by_the_manual_has_what_was_acknowledged_and_takes_the_same_keys(home, cli):
    key = cli.json("keys", "create", "shop", "--workspace=shop", "--role=admin")["key"]
    runs = [new_trace() for _ in range(3)]

    def send(server, run):
        assert server.post(protobuf([root(trace=run)]), authorization=f"Bearer {key}").status == 200

    with Server(home) as old:
        send(old, runs[0])
        send(old, runs[1])
        cli("backup", "copy")
        # The last run is acknowledged, and never ingested.
        with locked(home / "workspaces/shop/write.lock"):
            send(old, runs[2])
            os.killpg(old.process.pid, signal.SIGKILL)
    (journal := Path("copy/workspaces/shop/journal")).mkdir(exist_ok=True)
    for file in home.glob("workspaces/shop/journal/*.jsonl"):
        shutil.copy(file, journal)
    with Server(Path("copy").absolute()) as new:
        assert new.token == old.token
        assert {each.run for each in spanbook.open(new.url, key=key).runs().runs} == set(runs)


@pytest.mark.slow
def test_an_upgrade_by_the_manual_loses_no_span(home, cli, tmp_path):
    """The first release's store has a journal waiting, and a program sends while no server is up."""
    sample = Path(__file__).parents[1] / "formats/version_1"
    shutil.copytree(sample / "store", home)
    shutil.copytree(sample / "store", "before")
    with on_another_machine("before"):
        old_spans = cli.rows("SELECT run, span_id FROM spans")
    port = free_port()
    spanbook.init(home=str(tmp_path / "program"), endpoint=f"http://127.0.0.1:{port}")
    with spanbook.run("meanwhile") as run:
        pass
    assert not spanbook.flush(0.1)
    with Server(home, port=port) as new:
        eventually(lambda: spanbook.flush(1))
        new.api("runs")
    spanbook.shutdown()
    assert sorted(cli.rows(f"SELECT run, span_id FROM spans WHERE run != '{run.id}'")) == sorted(old_spans) != []
    assert cli.json("digest", run.id)["name"] == "meanwhile"
