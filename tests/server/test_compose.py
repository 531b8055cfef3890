"""compose.yaml, as Compose itself reads it. Nothing here starts a container."""

import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
from support.server import Server, protobuf
from support.spans import healthy_run

COMPOSE = os.environ.get("TEST_COMPOSE")
FILE = Path(__file__).parents[2] / "compose.yaml"
SECRETS = {
    name: f"invented-{name.lower()}"
    for name in ("CLICKHOUSE_PASSWORD", "SPANBOOK_KEY", "SPANBOOK_READ_TOKEN", "SPANBOOK_WRITE_TOKEN")
}

pytestmark = pytest.mark.skipif(not COMPOSE, reason="Compose is absent; run `source .ci/setup/compose.sh`")


def config(secrets):
    command = [COMPOSE, "--file", FILE, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, env=secrets | {"HOME": os.environ["HOME"]}, capture_output=True, text=True)


@pytest.fixture
def services():
    return json.loads(config(SECRETS).stdout)["services"]


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(name):
    refused = config(SECRETS | {name: ""})
    assert refused.returncode
    assert f"{name} is missing a value" in refused.stderr


def test_only_the_collectors_can_be_reached_and_only_on_loopback(services):
    published = {(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", ())}
    assert published == {("collector-1", "127.0.0.1"), ("collector-2", "127.0.0.1")}


def test_with_its_settings_what_one_collector_takes_is_read_from_the_other(services, clickhouse, tmp_path):
    def collector(name):
        settings = services[name]["environment"]
        assert urlsplit(settings["SPANBOOK_STORE"]).password == SECRETS["CLICKHOUSE_PASSWORD"]
        return Server(tmp_path / name, **settings | {"SPANBOOK_STORE": clickhouse.single_url})

    with collector("collector-1") as first, collector("collector-2") as second:
        body = protobuf(healthy_run())
        assert first.post(body).status == 401
        assert first.post(body, authorization=f"Bearer {SECRETS['SPANBOOK_WRITE_TOKEN']}").status == 200
        assert first.api("runs")["total"] == second.api("runs")["total"] == 1


def test_clickhouse_is_given_the_settings_that_keep_ids_out_of_its_logs(services):
    [mount] = [each for each in services["clickhouse"]["volumes"] if "/config.d/" in each["target"]]
    settings = ElementTree.parse(mount["source"]).getroot()
    assert settings.findtext("logger/level") == "warning"
    assert {each.tag for each in settings if each.get("remove")} >= {"query_log", "text_log", "error_log"}
    error = "Cannot parse 'talk-\\'ann' in run " + "ab" * 16
    assert re.sub(settings.findtext("query_masking_rules/rule/regexp"), "?", error) == "Cannot parse ? in run ?"
