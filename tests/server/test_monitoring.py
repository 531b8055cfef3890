"""The Prometheus rules and the Grafana dashboard in `monitoring`."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.server import Server, eventually, new_trace
from support.spans import T0, chat, root, tool

from spanbook.model.records import make_score
from spanbook.settings import load_settings
from spanbook.storage.store import Store

RULES, DASHBOARD = (
    Path(__file__).parents[2] / "monitoring" / name for name in ("prometheus-rules.yml", "grafana-dashboard.json")
)
# Metrics and labels alike.
NAME = re.compile(r"\b(?:spanbook|gen_ai|service|server|deployment|error)_\w+")


def promtool(*arguments):
    if shutil.which("promtool") is None:
        pytest.skip("Prometheus is not installed")
    finished = subprocess.run(["promtool", *arguments], capture_output=True, text=True, timeout=120)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.slow
def test_promtool_passes_the_rules_and_a_test_of_each():
    tests = Path(__file__).with_name("prometheus-rule-tests.yml")
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", tests)
    assert set(re.findall(r"- alert: (\w+)", RULES.read_text())) == set(
        re.findall(r"alertname: (\w+)", tests.read_text())
    )


def test_each_query_of_the_dashboard_is_promql():
    queries = [target["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel["targets"]]
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "5m")} for n, query in enumerate(queries)]
    Path("queries.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", "queries.yml")


@pytest.mark.slow
def test_every_metric_and_label_that_they_name_is_served(home, clickhouse):
    resource = {"service.name": "shop", "service.version": "1", "deployment.environment.name": "prod"}
    common = {"trace": (trace := new_trace()), "resource": resource}
    failed = {"status": "error", "error_type": "KeyError", **common}
    model = chat("ask", 0, 1, read=5, **common, **{"server.address": "a.example"})
    named = set(NAME.findall(RULES.read_text() + DASHBOARD.read_text()))

    def served():
        families = text_string_to_metric_families(server.read("/metrics").body.decode())
        return {name for family in families for sample in family.samples for name in (sample.name, *sample.labels)}

    # On ClickHouse, which alone has the lag of the analysis.
    with Server(home, SPANBOOK_STORE=clickhouse.url) as server:
        server.send([root(verdict="fail", **failed), model, tool("find", 1, 2, **failed)])
        eventually(lambda: "spanbook_runs_total" in served())
        Store(load_settings(store=clickhouse.url, home=str(home) + "2")).add([make_score(trace, "stars", 4, T0)])
        eventually(lambda: "spanbook_score_mean" in served())
        assert len(named) > 20
        assert named - served() == set()
