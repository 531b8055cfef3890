"""A run that head sampling drops is sent as one span, and still counts in full."""

from random import Random

import pytest
from support.spans import root, write_otlp

import spanbook
from spanbook.sdk.export.head_sampling import SPANS_PER_CARRIER

TOTALS = ("runs", "spans", "llm_calls", "tool_calls", "tool_errors", "tokens", "cost", "success", "latency_ms")


def agent(number):
    with spanbook.run("support", slice=f"slice {number % 3}") as run:
        with spanbook.step(), spanbook.llm("gpt-4.1-mini") as call:
            call.usage(input=100 + number, output=10, cache_read=number)
            if number % 7 == 0:
                call.retry("timeout")
        with spanbook.guard("policy") as guard:
            guard.decide("allow")
        with spanbook.tool("search") as search:
            search.set(note="only in the sample")
            search.result("text", ok=number % 5 != 0)
            spanbook.log("searched")
        if number % 2:
            run.finish(verdict=number % 3 != 0)
    if number % 10 == 0:
        spanbook.score("verdict", "fail", run=run.id)


@pytest.mark.slow
def test_at_five_percent_the_totals_equal_the_unsampled_ones(receiver, tmp_path, cli):
    spanbook.init("s", head_sample=0.05, ids=Random(1).randbytes)
    for number in range(200):
        agent(number)
    assert spanbook.flush(30)
    kept = b"".join(receiver.accepted("/v1/traces")).count(b"only in the sample")
    assert 3 <= kept <= 20
    assert len(receiver.spans()) == 200 + 4 * kept
    assert len(receiver.logs()) == kept + 20

    remote = ("--home", tmp_path / "remote")
    cli("import", receiver.save(tmp_path / "sent"), *remote)
    for _ in ("as it arrived", "once its bare spans are deleted"):
        here, there = (cli.json("stats", "--by", "slice", *home)["groups"] for home in ((), remote))
        assert [[each[key] for key in TOTALS] for each in there] == [[each[key] for key in TOTALS] for each in here]
        assert [cli.total(*remote)[name]["count"] for name in ("coverage", "completeness")] == [kept, 200]
        (tmp_path / "spanbook.toml").write_text('tail_wait = "0s"')
        cli("prune", *remote)
    assert cli.json("sql", "SELECT count(*) FROM spans", *remote)["rows"] == [[5 * kept]]
    assert cli.json("audit", *remote)["entries"] == 200 + 2

    (tmp_path / "spanbook.toml").write_text('tail_wait = "0s"\nhead_sample = "5%"')
    assert cli.json("prune")["sampled"] == 200 - kept


def test_a_long_run_takes_several_spans_of_bounded_size(receiver, tmp_path, cli):
    spanbook.init("s", head_sample=0)
    with spanbook.run("long"):
        for _ in range(3 * SPANS_PER_CARRIER):
            with spanbook.llm("gpt-4.1-mini") as call:
                call.usage(input=100, output=10)
    assert spanbook.flush(30)
    assert 4 <= len(receiver.spans()) <= 8
    there = cli.json("digest", receiver.save(tmp_path / "sent"))
    assert (there["llm_calls"], there["cost"], there["findings"]) == (600, cli.json("digest")["cost"], [])


def test_a_carrier_that_was_cut_on_the_way_marks_its_run_incomplete(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "in.json", [root(**{"spanbook.sample.spans": '[{"span_id": "a'})]))
    assert (cli.total()["runs"], cli.total()["completeness"]["count"]) == (1, 0)
