import pytest
from support.spans import chat, root, write_otlp

from spanbook.journal import reader


def statuses(health):
    return {check["name"]: check["status"] for check in health["checks"]}


def test_a_new_store_is_healthy_and_stays_empty(cli):
    assert set(statuses(cli.json("doctor")).values()) == {"ok"}
    assert cli.total()["runs"] == 0


@pytest.mark.parametrize(
    ("zone", "status"), [("", "note"), ("Asia/Taipe", "note"), ("Asia/Taipei", "ok"), ("EST5EDT", "ok")]
)
def test_a_zone_that_silently_means_utc_is_noted(cli, monkeypatch, zone, status):
    monkeypatch.setenv("TZ", zone)
    assert statuses(cli.json("doctor"))["time zone"] == status


def test_estimates_and_hidden_attributes_come_with_their_mend(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "in", [root(**{"app.tier": "gold"}), chat("c", 0, 9, model="acme-1")]))
    report = cli("doctor").out
    assert "estimated for acme-1; run `spanbook reprice" in report
    assert "kept of app.tier; name the safe ones in the `keep` setting" in report


def test_a_disk_whose_locks_do_not_hold_is_a_problem(cli, monkeypatch):
    monkeypatch.setattr(reader, "take_lock", lambda *arguments, **options: True)
    assert statuses(cli.json("doctor", code=1))["recording"] == "problem"


def test_a_damaged_store_is_a_problem(home, cli):
    home.mkdir()
    (home / "manifest.json").write_text("{")
    assert statuses(cli.json("doctor", code=1))["store"] == "problem"
