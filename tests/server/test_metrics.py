import json
import shutil
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode

import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from support.server import Server, eventually, free_port, new_trace, request
from support.spans import LONG_AFTER, T0, chat, healthy_run, root, tool

from spanbook.features.prometheus import meter
from spanbook.features.prometheus.meter import Meter
from spanbook.interfaces.http.prometheus import render
from spanbook.model import attrs
from spanbook.model.records import Log, make_score
from spanbook.settings import load_settings
from spanbook.storage.store import Store

OPEN_METRICS = "application/openmetrics-text;version=1.0.0"
INPUT_TOKENS = "gen_ai_client_inference_usage_input_tokens_total"


class Scraped:
    def __init__(self, text):
        self.samples = [sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples]

    def find(self, name, **labels):
        return [each for each in self.samples if each.name == name and labels.items() <= each.labels.items()]

    def __call__(self, name, **labels):
        return sum(each.value for each in self.find(name, **labels))


class Metered:
    def __init__(self, history=()):
        self.store = Store(load_settings(), lambda: LONG_AFTER)
        self.store.add(history)
        with self.store.read() as snapshot:
            self._meter = Meter(snapshot)

    def after(self, records=()):
        self.store.add(records)
        with self.store.read() as snapshot:
            return Scraped(render(self._meter.measure(snapshot), OPEN_METRICS)[0])


@pytest.mark.slow
def test_a_run_counts_once_however_often_it_is_sent_or_ingested():
    old, trace = new_trace(), new_trace()
    metered = Metered(healthy_run(old))
    assert metered.after(healthy_run(old))(INPUT_TOKENS) == 0
    # Without its root the run has gone quiet, which is not yet a stop.
    early = metered.after(healthy_run(trace)[1:])
    assert (early(INPUT_TOKENS), early("spanbook_runs_total"), early("spanbook_unended_runs")) == (200, 0, 1)
    for records in (healthy_run(trace), healthy_run(trace), [make_score(trace, "verdict", "pass", T0)]):
        scraped = metered.after(records)
        assert (scraped(INPUT_TOKENS), scraped("spanbook_runs_total"), scraped("spanbook_unended_runs")) == (200, 1, 0)
    assert scraped("spanbook_cost_usd_total", gen_ai_response_model="gpt-4.1-mini") == 0.000112
    assert scraped("spanbook_verdicts_total", spanbook_verdict="pass") == 1
    # Enough ingests for segments to be merged.
    for _ in range(8):
        scraped = metered.after(healthy_run(new_trace()))
    assert (scraped("spanbook_runs_total"), scraped("gen_ai_client_inference_duration_seconds_count")) == (9, 18)


def test_a_sample_that_a_sender_took_is_weighted_apart():
    run = healthy_run(new_trace())
    for span in run:
        span.attributes[attrs.SAMPLE_WEIGHT] = 2.5
    scraped = Metered().after([*run, *healthy_run(new_trace())])
    assert (scraped("spanbook_runs_total"), scraped("spanbook_weighted_runs_total")) == (2, 3.5)
    assert (scraped("spanbook_cost_usd_total"), scraped("spanbook_weighted_cost_usd_total")) == (0.000224, 0.000392)


def test_a_long_run_has_a_bucket_and_an_exemplar_and_unknown_usage_is_not_zero():
    run = [root(0, 400_000, trace=(trace := new_trace())), chat("call", 0, 10, trace=trace, input=None, output=None)]
    scraped = Metered().after([*run, Log(T0, "INFO", "loose")])
    [below], [within] = (
        scraped.find("gen_ai_invoke_agent_duration_seconds_bucket", le=le) for le in ("300.0", "600.0")
    )
    assert (below.value, within.value, within.exemplar.labels, within.exemplar.value) == (
        0,
        1,
        {"trace_id": trace},
        400,
    )
    assert (scraped.find(INPUT_TOKENS), scraped("spanbook_unmetered_calls_total")) == ([], 1)
    assert scraped("spanbook_unlinked_logs_total") == 1


def test_labels_are_bounded_and_stay_text(monkeypatch):
    monkeypatch.setattr(meter, "MAX_SERIES", 5)
    metered, odd = Metered(), 'a"} 1\nfake_total{b="\\'
    metered.after([root(), tool("odd", 0, 1, name=odd)])
    scraped = metered.after([tool(f"tool-{number}", 0, 1) for number in range(30)])
    counts = scraped.find("gen_ai_execute_tool_duration_seconds_count")
    assert (len(counts), sum(each.value for each in counts)) == (6, 31)
    assert scraped("gen_ai_execute_tool_duration_seconds_count", otel_metric_overflow="true") == 26
    assert scraped("gen_ai_execute_tool_duration_seconds_count", gen_ai_tool_name=odd) == 1


def test_each_series_of_work_names_its_service_and_findings_are_counted():
    run = healthy_run(new_trace(), status="error")
    loose = Log(T0, "INFO", "loose")
    for record in (*run, loose):
        record.resource = {"service.name": "shop"}
    scraped = Metered().after([*run, loose])
    assert scraped("spanbook_findings_total", spanbook_finding="abnormal_stop") == 1
    unnamed = {each.name for each in scraped.samples if each.labels.get("service_name") != "shop"}
    assert unnamed == {"spanbook_journal_drops_total", "spanbook_runs_behind"}


@pytest.mark.slow
def test_the_types_of_errors_are_given_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(meter, "MAX_ERROR_TYPES", 2)
    metered = Metered()
    for error in ("KeyError", "not a class", None, "429", "OneTooMany", "429"):
        scraped = metered.after([tool("find", 0, 1, None, trace=new_trace(), status="error", error_type=error)])
    counts = scraped.find("gen_ai_execute_tool_duration_seconds_count")
    assert {each.labels["error_type"]: each.value for each in counts} == {"KeyError": 1, "429": 2, "_OTHER": 3}


@pytest.mark.slow
def test_the_server_gives_its_own_health_and_counts_what_another_process_ingested(server, cli):
    def scrape():
        return Scraped(server.read("/metrics", accept=OPEN_METRICS).body)

    server.api("runs")
    before = scrape()
    server.send(healthy_run(new_trace()))
    server.post(b"\xff")
    cli("runs", "--home", server.home)
    after = eventually(lambda: (now := scrape())(INPUT_TOKENS) != before(INPUT_TOKENS) and now)
    for name, labels, rise in [
        (INPUT_TOKENS, {"gen_ai_response_model": "gpt-4.1-mini"}, 200),
        ("spanbook_collector_records_total", {"signal": "traces", "outcome": "accepted"}, 5),
        ("spanbook_collector_requests_total", {"status": "400"}, 1),
    ]:
        assert after(name, **labels) - before(name, **labels) == rise
    assert len(after.find("spanbook_collector_lag_seconds")) == 1


@pytest.mark.slow
def test_deleting_runs_neither_lowers_a_counter_nor_hides_later_runs(cli):
    metered = Metered()
    metered.after([*healthy_run(first := new_trace()), *healthy_run(new_trace())])
    cli("forget", first)
    assert metered.after()("spanbook_runs_total") == 2
    assert metered.after(healthy_run(new_trace()))("spanbook_runs_total") == 3


@pytest.mark.slow
@pytest.mark.parametrize("per_million", [0.01, 100])
def test_repricing_is_not_counted_as_spend_and_hides_none(cli, tmp_path, per_million):
    metered = Metered(history=[span for _ in range(5) for span in healthy_run(new_trace())])
    before = metered.after(healthy_run(new_trace()))("spanbook_cost_usd_total")
    prices = tmp_path / "prices.toml"
    prices.write_text(f'version = "new"\n[models."gpt-4.1-mini"]\ninput = {per_million}\noutput = {per_million}\n')
    cli("reprice", "--prices", str(prices))
    assert metered.after()("spanbook_cost_usd_total") == before
    spent = metered.after(healthy_run(new_trace()))("spanbook_cost_usd_total") - before
    assert spent == pytest.approx(220 * per_million / 1e6)


@pytest.mark.slow
def test_metrics_are_pushed_over_otlp(home):
    received = []

    class Sink(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, args=[0.02], daemon=True).start()
        endpoint = f"http://127.0.0.1:{sink.server_port}/in"
        with Server(home, OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=endpoint, OTEL_METRIC_EXPORT_INTERVAL="100") as server:
            server.send(healthy_run(trace := new_trace()))
            path, body = eventually(lambda: next((each for each in received if b"spanbook.runs" in each[1]), None))
        sink.shutdown()
    metrics = {each.name: each for each in MetricsData.FromString(body).resource_metrics[0].scope_metrics[0].metrics}
    tokens, duration = (
        metrics["gen_ai.client.inference.usage.input_tokens"].sum,
        metrics["gen_ai.invoke_agent.duration"],
    )
    assert (path, tokens.is_monotonic, tokens.data_points[0].as_double) == ("/in", True, 200)
    [point] = duration.histogram.data_points
    assert (duration.unit, point.count, point.sum, point.exemplars[0].trace_id.hex()) == ("s", 1, 1.0, trace)
    assert list(point.bucket_counts) == [int(bound == 1) for bound in (*point.explicit_bounds, None)]
    assert 0 < point.start_time_unix_nano < point.time_unix_nano


@pytest.mark.slow
def test_real_prometheus_reads_the_figures_and_exemplars(home, tmp_path):
    if shutil.which("prometheus") is None:
        pytest.skip("Prometheus is not installed")
    port = free_port()

    def ask(path, query):
        with suppress(OSError, ValueError, KeyError):
            return request(port, "GET", f"/api/v1/{path}?{urlencode({'query': query})}").json()["data"]

    with Server(home) as server:
        run = healthy_run(trace := new_trace())
        shift = time.time_ns() - T0 - 2 * 10**9
        for span in run:
            span.start_ns, span.end_ns = span.start_ns + shift, span.end_ns + shift
        server.send(run)
        server.send(run)
        job = {
            "job_name": "spanbook",
            "scrape_interval": "1s",
            "authorization": {"credentials_file": str(home / "read-token")},
            "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        options = f"--config.file=prometheus.yml --web.listen-address=127.0.0.1:{port} --storage.tsdb.path=data"
        with subprocess.Popen(["prometheus", *options.split(), "--enable-feature=exemplar-storage"]) as prometheus:
            try:
                [tokens] = eventually(lambda: (ask("query", f"sum({INPUT_TOKENS})") or {}).get("result"))
                [median] = ask("query", "histogram_quantile(0.5, gen_ai_invoke_agent_duration_seconds_bucket)")[
                    "result"
                ]
                [series] = eventually(lambda: ask("query_exemplars", "gen_ai_invoke_agent_duration_seconds_bucket"))
            finally:
                prometheus.kill()
    assert (tokens["value"][1], median["value"][1]) == ("200", "0.75")
    assert series["exemplars"][0]["labels"] == {"trace_id": trace}
