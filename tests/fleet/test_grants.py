"""What the manual's grants allow, and what their lack costs."""

import json
import shutil
from urllib.request import urlopen

import pytest
from support.asking import EXAMPLES, HEALTHY, TASKS, fill
from support.clickhouse import documented_grants
from support.fleet import KEY, count_runs, open_store
from support.server import Server
from support.spans import T0, TRACE, healthy_run

import spanbook
from spanbook.errors import Unavailable, Unwritable
from spanbook.interfaces.mcp import tools
from spanbook.journal.format import VERSION, Access, Header
from spanbook.journal.writer import JournalWriter
from spanbook.settings import load_settings
from spanbook.storage.store import Store


@pytest.fixture
def filled(url, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANBOOK_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tasks.toml").write_text(TASKS)
    fill(tmp_path / "writer")
    # Data sets are each home's own, unless a control database is shared.
    (home := tmp_path / "store").mkdir(exist_ok=True)
    shutil.copy(tmp_path / "writer/control.sqlite", home)


def test_select_is_enough_to_read_in_every_way(filled, clickhouse, cli, tmp_path, monkeypatch):
    url = clickhouse.url_of("reader")
    monkeypatch.setenv("SPANBOOK_STORE", url)
    others = [["sql", "FROM runs"], ["audit"], ["export", HEALTHY, "-o", tmp_path / "out.jsonl"]]
    for command in [*{name: command for name, _, command in EXAMPLES}.values(), *others]:
        assert "grant" not in cli(*command, code={"diff": 1, "alerts": 3}.get(command[0], 0)).err, command
    assert spanbook.open().runs().total == 18
    with Server(tmp_path / "pages", SPANBOOK_STORE=url, SPANBOOK_KEY=KEY) as server:
        assert server.api("runs")["total"] == 18
        assert [server.read(path).status for path in ("/", f"/runs/{HEALTHY}", "/healthz")] == [200] * 3
    assert len(server.errors().splitlines()) <= 1, server.errors()
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url_of("no_writes"))
    assert cli.total()["runs"] == 18
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url_of("stranger"))
    assert "lacks a grant" in cli.error("runs")


@pytest.mark.parametrize("user", ["reader", "no_writes"])
def test_a_reader_is_told_of_the_journals_that_it_cannot_store(one_server, clickhouse, cli, home, monkeypatch, user):
    fill(home)
    (tasks := home / "tasks.toml").write_text(TASKS)
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url_of(user))
    (journal := JournalWriter(str(home), Header(VERSION, {}, "", "read"), print)).append(Access(HEALTHY, T0))
    journal.close()
    assert cli("gate", tasks, "--release=v1").err == ""
    spanbook.init("live")
    with spanbook.run("waiting"):
        pass
    assert "is not in the answer" in cli("runs").err
    assert "the gate cannot decide" in cli("gate", tasks, "--release=v1", code=2).err
    with pytest.warns(RuntimeWarning, match="is not in the answer") as warned:
        assert spanbook.open().runs().total == 18
    assert warned[0].filename == __file__
    with pytest.warns(RuntimeWarning), pytest.raises(Unavailable, match="the gate cannot decide"):
        spanbook.open().gate(tasks=TASKS, release="v1")
    (store := Store(load_settings())).make_current(Store.refresh)
    assert "leaves them out" in tools.call("runs", {}, lambda: store)[0]
    monkeypatch.setenv("SPANBOOK_STORE", one_server)
    assert cli.total()["runs"] == 19


def test_a_missing_grant_is_named_and_a_retry_does_the_work(url, clickhouse, home, cli, monkeypatch):
    """In the order in which they are needed, so that each attempt goes on from the one before."""
    grants = documented_grants()
    monkeypatch.setenv("SPANBOOK_KEY", KEY)
    for needed in (
        "SELECT ON system.clusters",
        "REMOTE",
        "CREATE DATABASE",
        "CREATE TABLE",
        "TABLE ENGINE ON Summing",
        "INSERT",
    ):
        [number] = [number for number, grant in enumerate(grants) if grant.startswith(needed)]
        with pytest.raises(Unwritable, match=f"lacks a grant on .*{needed.removesuffix('TABLE')}"):
            open_store(home, clickhouse.url_of(f"without_{number}", clickhouse.server.cluster)).add(healthy_run())
    (store := open_store(home, url)).add(healthy_run())
    assert count_runs(store) == 1
    for needed in ("ALTER DELETE", "SELECT ON system.parts"):
        [number] = [number for number, grant in enumerate(grants) if grant.startswith(needed)]
        monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url_of(f"without_{number}"))
        assert "lacks a grant" in cli.error("forget", TRACE)
    assert count_runs(store) == 0


def test_any_sql_client_sees_each_row_once_before_a_merge(url, clickhouse, home, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_KEY", KEY)
    Store(load_settings()).settle_key()
    for shard in range(len(clickhouse.server.urls)):
        for (table,) in clickhouse.server.query(f"SHOW TABLES FROM {clickhouse.name} LIKE 'local%'"):
            clickhouse.server.query(f"SYSTEM STOP MERGES {clickhouse.name}.{table}", shard)
    for verdict in ("fail", "pass"):
        fill(home)
        cli("score", HEALTHY, "verdict", verdict)

    def ask(sql):
        with urlopen(f"{clickhouse.server.urls[-1]}/?database={clickhouse.name}", sql.encode()) as answer:
            return json.load(answer)

    for view in ("runs", "calls", "spans", "logs", "scores"):
        assert [[ask(f"SELECT count() FROM {view}")]] == cli.rows(f"SELECT count(*) FROM {view}") != [[0]]
        assert ask(f"SELECT count() FROM (SELECT DISTINCT * FROM {view})") == ask(f"SELECT count() FROM {view}")
    assert ask("SELECT count() FROM all_spans") == 2 * ask("SELECT count() FROM spans")
    assert [[ask("SELECT sum(output) FROM calls")]] == cli.rows("SELECT sum(output) FROM calls")
