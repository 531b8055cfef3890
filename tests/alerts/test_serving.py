"""Alerts as a job of a real server."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.alerting import OUTAGE, alertmanager, rule_file, runs
from support.server import Server, eventually, free_port

QUICKLY = 'every = "1s"\nresolve_after = "0s"\n'


@pytest.mark.slow
def test_a_server_does_not_start_with_a_wrong_file():
    command = [sys.executable, "-m", "spanbook", "serve", "--port=0", "--no-grpc", "--alerts", rule_file("[[budget]]")]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert finished.stderr == "spanbook: alerts.toml, line 1: Object missing required field `usd`\n"


@pytest.mark.slow
def test_alertmanager_receives_an_alert_and_resolves_it(home, inbox, tmp_path):
    port = free_port()
    receiver = f'[[receiver]]\nkind = "alertmanager"\nurl = "http://127.0.0.1:{port}"'
    rule = OUTAGE + 'labels = { severity = "page" }\nwhere = { "service.name" = "shop" }'
    with (
        Server(home, "--alerts", rule_file(QUICKLY, rule, receiver)) as server,
        alertmanager(tmp_path / "alertmanager", port, inbox) as active,
    ):
        server.send(runs(3, error="429"))
        [alert] = eventually(active)
        assert alert["labels"].items() > {"alertname": "outage", "severity": "page", "service_name": "shop"}.items()
        assert "failed with 429" in alert["annotations"]["summary"]
        assert server.read(alert["generatorURL"].removeprefix(server.url)).status == 200
        eventually(lambda: inbox.taken)
        server.send(runs(30))
        eventually(lambda: inbox.taken[1:])
        assert ([body["status"] for body in inbox.bodies()], active()) == (["firing", "resolved"], [])
    assert server.errors() == ""


@pytest.mark.slow
def test_servers_take_turns_and_one_goes_on_for_another(tmp_path, inbox, clickhouse, postgres):
    shared = {"SPANBOOK_STORE": clickhouse.url, "SPANBOOK_CONTROL": os.environ["SPANBOOK_CONTROL"]}
    path = rule_file(QUICKLY, OUTAGE.replace("1m", "10m"), inbox.as_receiver())
    with (
        Server(tmp_path / "a", "--alerts", path, **shared) as first,
        Server(tmp_path / "b", "--alerts", path, **shared) as second,
    ):
        second.send(runs(3, error="429"))
        eventually(inbox.told)
        first.stop()
        second.send(runs(30))
        eventually(lambda: inbox.taken[1:])
    assert inbox.told() == [("outage", "firing"), ("outage", "resolved")]
    assert first.errors() == second.errors() == ""


@pytest.mark.slow
def test_a_server_takes_an_edit_and_starts_a_job_that_died(home, inbox):
    with Server(home, "--alerts", rule_file(QUICKLY, "[[failure_mode]]")) as server:
        rule_file(QUICKLY, "[[budget]]")
        eventually(lambda: "the old rules stay in force: alerts.toml, line 4" in server.errors())
        rule_file(QUICKLY, OUTAGE, inbox.as_receiver())
        server.send(runs(3, error="429"))
        assert eventually(inbox.told) == [("outage", "firing")]
        children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text().split()
        [job] = [each for each in children if "alerts.toml" in Path(f"/proc/{each}/cmdline").read_text()]
        os.kill(int(job), signal.SIGKILL)
        eventually(lambda: "was started again" in server.errors())


def test_a_file_watches_only_its_own_workspace(cli, store):
    store.add(runs(3, error="429"))
    path = rule_file('workspace = "shop"', OUTAGE)
    assert "there is no workspace 'shop'" in cli.error("alerts", path)
    Path(store.home, "workspaces", "shop").mkdir(parents=True)
    assert cli.json("alerts", path, code=3)["status"] == "unknown"
