import os

import pytest
from support.cli import run_python
from support.receiver import Receiver
from support.server import Server
from support.spans import chat, healthy_run, root, tool, write_otlp

from spanbook.features.doctor import health, machine
from spanbook.journal import reader
from spanbook.settings import load_settings
from spanbook.storage.store import Store

WAYS = [f"privacy of {way}" for way in ("the SDK", "import", "the collector")]


@pytest.fixture
def checks(cli, monkeypatch):
    """Without the planting, which starts programs."""
    monkeypatch.setattr(health, "planted_secrets", lambda settings: [])
    return lambda code=0: {check["name"]: check for check in cli.json("doctor", code=code)["checks"]}


def having(status, report):
    return [check["name"] for check in report["checks"] if check["status"] == status]


@pytest.mark.slow
def test_a_new_store_is_healthy_and_stays_empty(cli):
    report = cli.json("doctor")
    assert (having("failed", report), set(WAYS) <= set(having("passed", report))) == ([], True)
    assert having("not_checked", report) == ["endpoint", "trees", "usage", "stop reasons", "drops", "kinds"]
    assert cli.total()["runs"] == 0


@pytest.mark.slow
def test_a_setting_that_lets_a_prompt_through_is_found_and_recording_is_not_a_leak(cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_KEEP", "app.*,app.unknown")
    assert having("failed", cli.json("doctor", code=1)) == WAYS[1:]
    monkeypatch.setenv("SPANBOOK_RECORD", "1")
    assert set(WAYS) <= set(having("passed", cli.json("doctor")))


@pytest.mark.slow
def test_the_endpoint_is_tried_and_what_a_dead_program_left_for_it_is_counted(checks, monkeypatch):
    receiver = Receiver()
    monkeypatch.setenv("SPANBOOK_ENDPOINT", receiver.url)
    run_python("import spanbook; spanbook.init('svc'); spanbook.log('left')")
    found = checks(code=1)
    assert ("start the collector" in found["endpoint"]["mend"], found["journals"]["status"]) == (True, "failed")
    receiver.start().answer = lambda request: 401
    assert "token" in checks(code=1)["endpoint"]["mend"]
    receiver.answer = lambda request: 200
    assert (checks()["endpoint"]["status"], receiver.names()) == ("passed", ["doctor"])
    receiver.close()


@pytest.mark.slow
def test_its_span_is_not_a_run_to_a_collector(checks, tmp_path, monkeypatch):
    with Server(tmp_path / "collector") as server:
        monkeypatch.setenv("SPANBOOK_ENDPOINT", server.url)
        assert (checks()["endpoint"]["status"], server.api("runs")["total"]) == ("passed", 0)


@pytest.mark.parametrize(
    ("zone", "status"), [("", "failed"), ("Asia/Taipe", "failed"), ("Asia/Taipei", "passed"), ("EST5EDT", "passed")]
)
def test_a_zone_that_silently_means_utc_fails(monkeypatch, zone, status):
    monkeypatch.setenv("TZ", zone)
    assert machine.time_zone().status == status


def test_old_prices_fail():
    assert machine.price_age(Store(load_settings(), lambda: 4 * 10**18)).status == "failed"
    assert machine.price_age(Store(load_settings(), lambda: 0)).status == "passed"


@pytest.mark.slow
def test_faults_in_the_data_come_with_their_share_and_mend(tmp_path, cli, checks):
    broken = [root(**{"app.tier": "gold"}), chat("c", 0, 9, model="acme-1"), chat("d", 9, 5, input=None, output=None)]
    broken[0].dropped = 1
    unended = [tool("t", 0, 1, trace="77" * 16)]
    cli("import", write_otlp(tmp_path / "in", [*broken, *unended, *healthy_run("88" * 16)]))
    found = checks()
    shares = {name: found[name]["detail"].partition(" (")[0] for name in ("trees", "usage", "stop reasons", "drops")}
    assert list(shares.values()) == ["2 of 3 runs", "1 of 4 model calls", "1 of 3 runs", "1 of 3 runs"]
    assert {found[name]["status"] for name in shares} == {"failed"}
    assert (found["kinds"]["status"], "guard" in found["kinds"]["detail"]) == ("passed", True)
    report = " ".join(cli("doctor").out.split())
    assert "estimated for acme-1; run `spanbook reprice" in report
    assert "kept of app.tier; name the safe ones in the `keep` setting" in report


@pytest.mark.slow
def test_a_file_that_others_can_read_is_serious(home, tmp_path, cli, checks):
    cli("import", write_otlp(tmp_path / "in", healthy_run()))
    assert checks()["permissions"]["status"] == "passed"
    os.chmod(home / "key", 0o644)
    assert "key" in checks(code=1)["permissions"]["detail"]


def test_a_disk_whose_locks_do_not_hold_is_serious(checks, monkeypatch):
    monkeypatch.setattr(reader, "is_locked", lambda path: False)
    assert checks(code=1)["recording"]["serious"]


def test_a_damaged_store_is_serious(home, checks):
    home.mkdir()
    (home / "manifest.json").write_text("{")
    assert checks(code=1)["store"]["serious"]
