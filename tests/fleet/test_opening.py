"""The URL, the schema and the key."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from support.agent_logs import Claude
from support.cli import run_python
from support.clickhouse import PASSWORD, USER
from support.fleet import KEY, count_runs, leaks_on_shards, open_store
from support.proxy import proxy
from support.server import free_port
from support.spans import TRACE, healthy_run, hex_id, write_otlp

import spanbook
from spanbook.errors import SpanbookError, Unavailable, Unwritable
from spanbook.storage.address import parse_address


@pytest.fixture
def one_run(tmp_path):
    return write_otlp(tmp_path / "in.json", healthy_run(**{"user.id": "ada"}))


@pytest.mark.slow
def test_without_the_setting_nothing_of_clickhouse_is_loaded(one_run):
    run_python(f"""
        import sys
        from spanbook.interfaces.cli.main import main
        assert [main(each) for each in (["import", "{one_run}"], ["digest"], ["sql", "FROM runs"])] == [0, 0, 0]
        assert not [name for name in sys.modules if "clickhouse" in name or "sqlglot" in name]
    """)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("http://u:s3cret@127.0.0.1:{port}/db", "is a URL such as"),
        ("clickhouse://u:s3cret@127.0.0.1:{port}", "database"),
        ("clickhouse://u:s3cret@127.0.0.1:{port}/db?s3cret=1", "only options"),
        ("clickhouse://u:s3cret/x@127.0.0.1:{port}/db", "percent-encoded"),
        ("clickhouse://u:1/s3cret@127.0.0.1:{port}/db", "percent-encoded"),
        ("clickhouse://u:s3cret#@127.0.0.1:{port}/db", "percent-encoded"),
        ("clickhouse://u:s3cret@127.0.0.1:{port}/db", "cannot reach clickhouse://127.0.0.1:"),
        ("clickhouses://u:s3cret@127.0.0.1:{port}/db?ca_cert=absent.pem", "absent.pem"),
    ],
)
def test_a_url_that_cannot_be_used_is_explained_without_its_password(cli, monkeypatch, given, cause):
    pytest.importorskip("clickhouse_connect")
    monkeypatch.setenv("SPANBOOK_STORE", given.format(port=free_port()))
    message = cli.error("runs")
    assert cause in message
    assert "s3cret" not in message


def test_one_server_is_reached_with_tls_and_a_password(clickhouse, tmp_path, cli, monkeypatch, one_run):
    pem = tmp_path / "server.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", pem, "-out", pem, *names]
    subprocess.run(make, check=True, capture_output=True)
    with proxy(clickhouse.server.urls[:1], certificate=pem) as port:

        def use(password, options):
            url = f"clickhouses://{USER}:{quote(password, safe='')}@127.0.0.1:{port}/{clickhouse.name}{options}"
            monkeypatch.setenv("SPANBOOK_STORE", url)

        use(PASSWORD, "")
        assert "certificate" in cli.error("runs")
        use("wrong", f"?ca_cert={pem}")
        assert f"refused the user '{USER}'" in cli.error("runs")
        use(PASSWORD, f"?ca_cert={pem}")
        cli("import", one_run)
        assert cli.total()["runs"] == 1
        assert "s3cret" not in cli("doctor").out


@pytest.mark.parametrize(
    ("user", "kind", "cause"),
    [
        ("read_only", SpanbookError, "as readonly = 2 does and 1 does not"),
        ("no_writes", Unwritable, "is read-only for the user 'no_writes'"),
        ("starved", Unavailable, "past one of its limits"),
    ],
)
def test_a_profile_is_named_and_a_server_at_its_limit_counts_as_away(clickhouse, home, user, kind, cause):
    store = open_store(home, clickhouse.url_of(user))
    with pytest.raises(SpanbookError, match=cause) as raised:
        store.add(healthy_run())
    assert raised.type is kind


def test_a_server_that_is_too_old_is_refused(clickhouse, cli, monkeypatch):
    with proxy(clickhouse.server.urls, rewrite=lambda sql: sql.replace(b"version()", b"'24.8.14.39'")) as port:
        monkeypatch.setenv("SPANBOOK_STORE", f"clickhouse://127.0.0.1:{port}/db")
        assert "is ClickHouse 24.8.14.39, and Spanbook needs 24.12 or later" in cli.error("runs")


def test_the_server_does_not_keep_a_statement_for_its_log(clickhouse):
    from spanbook.storage.clickhouse.servers import Server

    server = Server(parse_address(clickhouse.url_of("default")))
    [(logged,)] = server.rows(f"SELECT query FROM system.processes WHERE query_id IN (queryID(), '{TRACE}')")
    assert TRACE not in logged


@pytest.mark.parametrize(
    ("status", "answer", "cause"),
    [
        (502, "Bad Gateway", "cannot reach"),
        (403, "Code: 516. DB::Exception: Received from b:9000. (AUTHENTICATION_FAILED)", "refuse each other"),
    ],
)
def test_a_failure_beyond_the_named_server_is_told_apart(cli, monkeypatch, status, answer, cause):
    pytest.importorskip("clickhouse_connect")

    class Failing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(status)
            self.send_header("Content-Length", len(answer))
            self.end_headers()
            self.wfile.write(answer.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("SPANBOOK_STORE", f"clickhouse://127.0.0.1:{server.server_port}/db")
        assert cause in cli.error("runs")
        server.shutdown()


def test_a_read_creates_nothing(url, clickhouse, cli):
    assert cli.json("runs")["runs"] == []
    assert clickhouse.server.query(f"SELECT 1 FROM system.databases WHERE name = '{clickhouse.name}'") == []


def test_homes_that_start_at_once_make_one_store_with_one_key(url, tmp_path):
    stores = [open_store(tmp_path / str(number), url, key=None) for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda store: store.add(healthy_run(hex_id(store.home, 16))), stores))
    assert [count_runs(store) for store in stores] == [3, 3, 3]
    assert len({path.read_text() for path in tmp_path.glob("*/key")}) == 1


def test_a_home_without_a_key_gets_the_stores_and_one_with_another_is_refused(
    one_server, tmp_path, cli, monkeypatch, one_run
):
    cli("import", one_run)
    cli("doctor", "--home", tmp_path / "new")
    assert len(cli.json("runs", "--user", "ada", "--home", tmp_path / "new")["runs"]) == 1
    monkeypatch.setenv("SPANBOOK_KEY", KEY)
    for command in (["runs", "--user", "ada"], ["import", one_run], ["forget", "--user", "ada"]):
        assert "another key" in cli.error(*command)


def test_a_program_that_made_its_own_key_has_a_way_in(one_server, tmp_path, home, cli, one_run):
    cli("import", one_run, "--home", tmp_path / "first")
    spanbook.init("live")
    with spanbook.run("mine"):
        pass
    assert f"delete {home / 'key'}" in cli.error("runs")
    (home / "key").unlink()
    assert cli.total()["runs"] == 2


def test_run_fetches_the_key_before_its_program_starts(one_server, tmp_path, cli, one_run):
    cli("import", one_run, "--home", tmp_path / "first")
    cli("run", "--", sys.executable, "-c", "pass")
    assert cli.total()["runs"] == 2


def test_a_key_that_was_set_never_reaches_clickhouse(url, clickhouse, cli, monkeypatch, one_run):
    monkeypatch.setenv("SPANBOOK_KEY", KEY)
    cli("import", one_run)
    assert KEY not in repr(clickhouse.server.query(f"SELECT * FROM {clickhouse.name}.key"))
    assert leaks_on_shards(clickhouse, [KEY]) == []
    monkeypatch.delenv("SPANBOOK_KEY")
    assert "set SPANBOOK_KEY" in cli.error("runs")


def test_any_shard_may_be_named_and_the_cluster_left_out(url, clickhouse, cli, monkeypatch, one_run):
    cli("import", one_run)
    last = clickhouse.server.urls[-1].replace("http", "clickhouse", 1)
    monkeypatch.setenv("SPANBOOK_STORE", f"{last}/{clickhouse.name}")
    cli("score", "last", "verdict", "pass")
    assert cli.total()["success"]["passed"] == 1
    monkeypatch.setenv("SPANBOOK_STORE", f"{last}/{clickhouse.name}?cluster=another")
    assert "was made for" in cli.error("runs")


def test_a_shrunken_cluster_or_a_newer_format_is_refused(url, clickhouse, cli, one_run):
    cli("import", one_run)
    [(layout,)] = clickhouse.server.query(f"SELECT * FROM {clickhouse.name}.layout")
    for text, cause in (
        (layout.replace('"shards":2', '"shards":3'), "on 3 shards"),
        ('{"version":99}', "newer Spanbook"),
    ):
        clickhouse.server.query(f"CREATE OR REPLACE VIEW {clickhouse.name}.layout AS SELECT '{text}'")
        assert cause in cli.error("runs")
        assert cause in cli.error("import", one_run)


def test_a_shard_that_lost_its_tables_is_never_taken_for_empty(url, clickhouse, cli, monkeypatch, one_run):
    cli("import", one_run)
    clickhouse.server.query(f"DROP DATABASE {clickhouse.name} SYNC", 0)
    for named in (url, f"{clickhouse.server.urls[1].replace('http', 'clickhouse', 1)}/{clickhouse.name}"):
        monkeypatch.setenv("SPANBOOK_STORE", named)
        assert "restore it from a backup" in cli.error("import", one_run)
        assert "restore it from a backup" in cli.error("runs")


def test_sessions_that_the_embedded_store_has_are_read_again_for_clickhouse(one_server, tmp_path, cli, monkeypatch):
    session = Claude(tmp_path / "claude")
    session.ask()
    session.answer()
    with monkeypatch.context() as patch:
        patch.delenv("SPANBOOK_STORE")
        cli("import", tmp_path / "claude")
    assert [cli.json("import", tmp_path / "claude")["unchanged"] for _ in range(2)] == [0, 1]
    assert len(cli.json("runs")["runs"]) == len(cli.json("runs", "--search", "fix build")["runs"]) == 1


@pytest.mark.slow
def test_doctor_counts_the_runs_of_a_sender_with_another_key(cli, monkeypatch, one_run):
    cli("import", one_run)
    assert "passed    keys" in cli("doctor").out
    monkeypatch.setenv("SPANBOOK_KEY", KEY)
    assert "1 run with a user's pseudonym from another key" in cli("doctor").out


def test_a_database_of_something_else_is_left_alone(url, clickhouse, cli, one_run):
    clickhouse.server.query(f"CREATE DATABASE {clickhouse.name}")
    clickhouse.server.query(f"CREATE TABLE {clickhouse.name}.orders (n Int8) ENGINE = Memory")
    assert "not Spanbook's" in cli.error("import", one_run)
    assert clickhouse.server.query(f"SHOW TABLES FROM {clickhouse.name}") == [("orders",)]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setenv("SPANBOOK_STORE", f"clickhouse://127.0.0.1:{free_port()}/db")
    finished = run_python("""
        import sys
        from spanbook.interfaces.cli.main import main
        sys.modules["clickhouse_connect"] = None
        assert main(["runs"]) == 2
    """)
    assert "`clickhouse` extra" in finished.stderr
