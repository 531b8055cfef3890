"""Each workspace is a store of its own, with its own settings."""

import re
import sys
import time
from html import unescape

import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from support.alerting import Inbox
from support.server import Server, eventually, new_trace, with_limits
from support.spans import healthy_run
from support.team import Holder, make_key, talk

import spanbook
from spanbook.errors import NotFound, SpanbookError
from spanbook.settings import load_settings


def set_own(home, workspace, text):
    (home / "workspaces" / workspace / "spanbook.toml").write_text(text, encoding="utf-8")


def test_a_workspace_takes_the_servers_settings_unless_its_file_or_a_flag_says(home, monkeypatch):
    make_key(home, "shop", "reader")
    (home / "spanbook.toml").write_text('record = true\nretain_detail = "7d"\nretain_content = "1d"')
    monkeypatch.setenv("SPANBOOK_KEY", "the server's own secret")
    monkeypatch.setenv("SPANBOOK_STORE", "clickhouse://host/spans?cluster=all")
    set_own(home, "shop", '\ufeffrecord = false\r\nretain_detail = ""\r\nprices = "prices.toml"\r\n')
    shop = load_settings(workspace="shop")
    assert (shop.record, shop.retain_detail, shop.retain_content) == (False, None, "1d")
    assert (shop.store, shop.prices) == ("clickhouse://host/spans__shop?cluster=all", f"{shop.home}/prices.toml")
    assert len({shop.key, load_settings().key, load_settings(workspace="bank").key}) == 3
    assert load_settings(workspace="shop", record="content").record == "content"
    set_own(home, "shop", 'read_token = "only the server has one"')
    with pytest.raises(SpanbookError, match="the same for every workspace"):
        load_settings(workspace="shop")


def test_a_misspelt_workspace_is_an_error_and_not_an_empty_store(cli, home):
    make_key(home, "shop", "reader")
    assert "only default, shop" in cli.error("runs", "--workspace", "shpo")
    with pytest.raises(NotFound, match="no workspace"):
        spanbook.open(workspace="shpo")


def test_data_sets_are_kept_apart(cli, home, each_control):
    for name in ("shop", "shop-2"):
        make_key(home, name, "reader")
    spanbook.open(workspace="shop").dataset_import("sums", [{"input": "1+1"}])
    spanbook.open().dataset_import("others", [{"input": "2+2"}])
    listed = [cli.json("dataset", "list", "--workspace", name)["datasets"] for name in ("default", "shop", "shop-2")]
    assert [[each["name"] for each in datasets] for datasets in listed] == [["others"], ["sums"], []]


def test_a_launched_program_that_calls_init_records_into_the_workspace(cli, home):
    make_key(home, "shop", "reader")
    program = "import spanbook; spanbook.init()\nwith spanbook.run('mine'): pass"
    cli("run", "--workspace", "shop", "--", sys.executable, "-c", program)
    assert "mine" in [run["name"] for run in cli.json("runs", "--workspace", "shop")["runs"]]
    assert cli.json("runs")["runs"] == []


@pytest.mark.slow
def test_each_has_its_own_content_switch_fingerprints_and_prices_with_no_restart(home):
    keys, trace = [make_key(home, name, "admin") for name in ("shop", "bank")], new_trace()
    set_own(home, "bank", "record = false")
    with Server(home, "--record") as server:
        shop, bank = (Holder(server, key) for key in keys)
        for each in (shop, bank):
            each.send(talk(trace, "hello"))
        digests = [each.get(f"/api/runs/{trace}").json() for each in (shop, bank)]
        assert [each["request"] for each in digests] == ["hello from the user", None]
        assert (home / "workspaces/shop/key").read_text() != (home / "workspaces/bank/key").read_text()
        set_own(home, "shop", "record = false")
        eventually(lambda: shop.send([]).headers["Spanbook-Content"] == "off")
        set_own(home, "shop", "record = maybe")
        eventually(lambda: shop.send([]).status == 503)
        assert bank.send([]).status == 200
    assert "cannot open the workspace shop" in server.errors()


@pytest.mark.slow
def test_a_workspace_over_its_rate_waits_and_others_do_not(home):
    keys = [make_key(home, name, "sender") for name in ("shop", "bank")]
    set_own(home, "shop", "rate_limit = 0.01")
    with Server(home) as server:
        shop, bank = (Holder(server, key) for key in keys)
        assert shop.send(healthy_run(new_trace())).status == 200
        refused = shop.send(healthy_run(new_trace()))
        assert refused.status == 429
        assert int(refused.headers["Retry-After"]) > 60
        assert [bank.send(healthy_run(new_trace())).status for _ in range(3)] == [200] * 3


@pytest.mark.slow
def test_a_workspace_that_was_closed_as_idle_opens_again_with_all_its_runs(home):
    key = make_key(home, "shop", "admin")
    with Server(home, program=with_limits(WORKSPACE_IDLE_SECONDS=0, SCRAPED_IDLE_SECONDS=0)) as server:
        shop = Holder(server, key)
        shop.send(healthy_run(new_trace()))
        # Its counter of requests starts again, which shows that it was closed.
        eventually(lambda: time.sleep(1.2) or b"spanbook_collector_requests" not in shop.get("/metrics").body)
        shop.send(healthy_run(new_trace()))
        assert len(shop.runs()) == 2
    assert server.errors() == ""


@pytest.mark.slow
def test_a_workspace_keeps_its_counters_between_two_scrapes(home):
    key = make_key(home, "shop", "admin")
    with Server(home, program=with_limits(WORKSPACE_IDLE_SECONDS=0)) as server:
        shop = Holder(server, key)
        shop.get("/metrics")
        shop.send(healthy_run(new_trace()))
        assert shop.runs()
        time.sleep(2.5)
        assert b"spanbook_runs_total" in shop.get("/metrics").body


@pytest.mark.slow
def test_every_workspaces_metrics_are_pushed(home):
    key = make_key(home, "shop", "admin")
    program = with_limits(WORKSPACE_IDLE_SECONDS=0)
    with Inbox() as sink, Server(home, program=program, OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=sink.url) as server:
        Holder(server, key).send(healthy_run(new_trace()))
        time.sleep(2.5)
    pushed = [each for _, body in sink.taken for each in MetricsData.FromString(body).resource_metrics]
    [runs] = [each for resource in pushed for each in resource.scope_metrics[0].metrics if each.name == "spanbook.runs"]
    [point] = runs.sum.data_points
    assert {each.key: each.value.string_value for each in point.attributes}["spanbook.workspace"] == "shop"


@pytest.mark.slow
def test_retention_reaches_a_workspace_that_nobody_asks_about(cli, home):
    keys = [make_key(home, name, "admin") for name in ("shop", "bank")]
    with Server(home) as server:
        for key in keys:
            Holder(server, key).send(healthy_run())
            assert Holder(server, key).runs()
    set_own(home, "shop", 'retain_summaries = "1d"')
    with Server(home):
        eventually(lambda: not spanbook.open(workspace="shop").runs().runs)
    assert spanbook.open(workspace="bank").runs().runs


@pytest.mark.slow
def test_forget_finds_a_user_by_the_senders_key_and_names_the_workspaces_that_it_left(cli, home, monkeypatch):
    monkeypatch.setenv("SPANBOOK_KEY", "the key that the senders have")
    sender = make_key(home, "shop", "sender")
    with Server(home) as server:
        spanbook.init(home=str(home.with_name("program")), endpoint=server.url, write_token=sender)
        for user in ("leaver", "stayer"):
            with spanbook.run(user, user=user):
                pass
        assert spanbook.flush(60)
        spanbook.shutdown()
    assert "--workspace for shop" in cli("forget", "--user", "leaver").out
    assert "Forgot 1 run" in cli("forget", "--user", "leaver", "--workspace", "shop").out
    assert [each["name"] for each in cli.json("runs", "--workspace", "shop")["runs"]] == ["stayer"]


@pytest.mark.slow
def test_every_link_of_the_header_opens_from_a_filtered_list(home):
    with Server(home) as server:
        admin = Holder(server, make_key(home, "default", "admin"))
        header = admin.get("/runs", since="1h", service="shop").body.decode().partition("</nav>")[0]
        links = map(unescape, re.findall('<a href="([^"]+)"', header))
        assert {admin.get(link).status for link in links} == {200}
