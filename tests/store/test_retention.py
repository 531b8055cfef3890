"""Sampling and retention delete detail, and every total stays what it was."""

import tempfile
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from support.cli import codes
from support.effort import examples
from support.leaks import PROMPT, leaks, stored_text
from support.spans import LONG_AFTER, T0, TRACE, chat, healthy_run, hex_id, root, span, tool, write_otlp

import spanbook
from spanbook.model import attrs
from spanbook.model.records import MINUTE, Log
from spanbook.model.sampling import is_sampled, sample_weight
from spanbook.settings import Settings
from spanbook.storage.parquet.manifest import read_manifest
from spanbook.storage.retention import prune
from spanbook.storage.store import Store

TOTALS = ("runs", "spans", "llm_calls", "tool_calls", "tool_errors", "tokens", "cost", "success", "latency_ms")
UNIQUE = "msg_01a2b3c4d5e6f7"
OTHER = "cd" * 16


def open_store(home, now_ns=LONG_AFTER, **policy):
    return Store(Settings(home=str(home), **policy), lambda: now_ns)


def add(home, records):
    open_store(home).add([structs.replace(record) for record in records])


def totals(cli):
    total = cli.total()
    return {name: total[name] for name in TOTALS}


def runs_with_spans(cli):
    return {run for [run] in cli.rows("SELECT DISTINCT run FROM spans")}


def test_by_default_nothing_is_deleted(home, cli):
    assert "Nothing is due" in cli("prune").out
    add(home, [*healthy_run(), Log(T0, "INFO", "unlinked")])
    before = read_manifest(str(home)).segments
    assert "Nothing is due" in cli("prune").out
    assert read_manifest(str(home)).segments == before


@pytest.mark.slow
def test_a_tail_sample_keeps_the_totals_and_every_notable_run_whole(home, cli, monkeypatch):
    def extra(trace, kind, **given):
        return [*healthy_run(trace), span("extra", kind, 0, 1, trace=trace, **given)]

    notable = {
        "verdict": lambda trace: healthy_run(trace, verdict="fail"),
        "stop": lambda trace: healthy_run(trace, stop_reason="max_steps"),
        "tool": lambda trace: extra(trace, "tool", ok=False),
        "error span": lambda trace: extra(trace, "other", status="error"),
        "approval": lambda trace: extra(trace, "approval", decision="approve"),
        "denial": lambda trace: extra(trace, "guard", decision="deny"),
        "incomplete": lambda trace: extra(trace, "other", dropped=1),
        "slow": lambda trace: healthy_run(trace, end=60_000),
        "release": lambda trace: healthy_run(trace, resource={"service.version": "canary"}),
        "spinning": lambda trace: [
            root(trace=trace),
            *(tool(f"t{n}", n, n + 1, trace=trace, name="t", arguments="fp:same", result="fp:same") for n in range(3)),
        ],
        "error log": lambda trace: [*healthy_run(trace), Log(T0, "ERROR", "alarm", trace_id=trace)],
    }
    kept = {hex_id(name, 8) + "0" * 16: make for name, make in notable.items()}
    ordinary = [hex_id(str(number), 16) for number in range(400)]
    add(home, [record for trace, make in kept.items() for record in make(trace)])
    add(home, [r for t in ordinary for r in (*healthy_run(t, verdict="pass"), Log(T0, "INFO", "e", trace_id=t))])
    before = totals(cli)
    monkeypatch.setenv("SPANBOOK_TAIL_RELEASES", "canary")

    planned = cli.json("prune", "--sample", "5%", "--dry-run")
    assert len(runs_with_spans(cli)) == 411
    assert cli.json("prune", "--sample", "5%") == planned | {"applied": True}
    sample = runs_with_spans(cli) - kept.keys()
    assert 10 <= len(sample) <= 35
    assert planned["sampled"] == planned["logs"] == 400 - len(sample)
    assert totals(cli) == before
    assert cli.rows("SELECT sum(spans) FROM runs WHERE detail = 'kept'") == cli.rows("SELECT count(*) FROM spans")
    assert runs_with_spans(cli) >= kept.keys()
    assert [cli.total()[name]["count"] for name in ("coverage", "completeness")] == [len(sample) + 11, 410]
    assert cli.json("prune", "--sample", "5%")["sampled"] == 0


def test_a_run_is_sampled_only_once_it_is_quiet(home):
    add(home, healthy_run())
    sampled = [prune(open_store(home, T0 + minutes * MINUTE, tail_sample=0)).sampled for minutes in (29, 31)]
    assert sampled == [0, 1]


def test_a_run_that_is_still_going_is_never_pruned(cli):
    spanbook.init("live")
    with spanbook.run("ended"):
        background = spanbook.tool("background").start()
    with spanbook.run("going"):
        assert "Nothing is due" in cli("prune", "--summaries", "0s").out
    background.end()
    assert cli.json("prune", "--summaries", "0s")["summaries"] == 2


@pytest.mark.slow
def test_each_layer_goes_by_its_own_age_and_leaves_no_trace_in_any_file(home, cli):
    spanbook.init("layers", record=True)
    with spanbook.run("a-named-run"):
        with spanbook.span("a-named-span"), spanbook.tool("search") as search:
            search.result(PROMPT)
        spanbook.log("a-named-log")
        cli("runs")  # ingested twice, so that there are superseded rows too
    assert "Nothing is due" in cli("prune", "--content", "1h", "--detail", "1h", "--summaries", "1h").out
    planted = (PROMPT, "a-named-span", "a-named-log", "a-named-run")
    assert leaks(home, planted) == list(planted)
    for layer, left in (("content", planted[1:]), ("detail", planted[3:]), ("summaries", ())):
        cli("prune", f"--{layer}", "0s")
        assert leaks(home, planted) == list(left)
    assert cli.json("runs")["runs"] == []


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["detail", "summaries"])
def test_the_superseded_rows_of_a_run_go_too(home, cli, layer):
    add(home, [root(), span("a-named-span", "other", 0, 1), root(0, (time.time_ns() - T0) // 10**6, trace=OTHER)])
    add(home, [tool("late", 0, 1)])
    cli("prune", f"--{layer}", "1d")
    assert (leaks(home, ["a-named-span"]), runs_with_spans(cli)) == ([], {OTHER})


def test_a_digest_tells_pruned_content_from_content_that_was_never_recorded(cli):
    spanbook.init("chat", record=True)
    with spanbook.run("r"), spanbook.tool("search") as search:
        search.result(PROMPT)
    cli("prune", "--content", "0s")
    assert "retention has deleted" in cli("digest").out
    with spanbook.run("later"):
        pass
    assert "not recorded" in cli("digest").out


@pytest.mark.slow
def test_content_recorded_after_a_prune_is_whole(cli):
    spanbook.init("chat", record=True)
    with spanbook.run("r"):
        for turns in (["one"], ["one", "two"]):
            time.sleep(0.02)  # a file's time is coarser than the clock's
            cli("prune", "--content", "0s")
            with spanbook.tool("t") as call:
                call.result(turns)
    shown = cli.json("show", "--span", call.context.span_id)
    assert shown["content"] == {"gen_ai.tool.call.result": ["one", "two"]}


@pytest.fixture
def pruned(home, cli):
    add(home, healthy_run())
    assert cli.json("prune", "--detail", "1d")["detail"] == 1


@pytest.mark.slow
def test_commands_say_that_a_runs_spans_are_gone(pruned, home, cli, tmp_path):
    digest = cli.json("digest")
    assert (digest["spans"], digest["llm_calls"], digest["cost"]["usd"]) == (5, 2, 0.000112)
    assert "deleted by retention" in digest["notes"][0]
    assert "spanbook show" not in cli("digest").out
    assert "retention deleted the spans" in cli.error("show")
    assert "retention deleted the spans" in cli.error("export", "last")
    assert "spans are deleted" in cli.error("export")
    add(home, healthy_run(OTHER))
    assert cli.json("export", "-o", tmp_path / "out")["left_out"] == 1
    assert "left out 1 run" in cli("export").err
    assert cli.json("check")["ok"]


@pytest.mark.slow
def test_a_verdict_still_changes_a_pruned_run(pruned, cli):
    before = cli.json("digest")
    cli("score", "last", "verdict", "fail")
    assert (cli.json("digest")["verdict"], codes(cli.json("digest"))) == ("fail", ["false_success"])
    cli("score", "last", "verdict", "pass")
    judged = {"verdict": "pass", "scores": {"verdict": "pass"}, "checked": [*before["checked"], "verdict"]}
    assert cli.json("digest") == before | judged | {"score_authors": {"verdict": "CLI"}}


@pytest.mark.slow
def test_a_pruned_run_is_repriced_like_a_whole_one(home, cli, tmp_path):
    for trace in (TRACE, OTHER):
        add(home, [root(trace=trace), chat("c", 0, 1000, trace=trace, model="in-house"), tool("t", 0, 1, trace=trace)])
        if trace == TRACE:
            cli("prune", "--detail", "1d")
    assert codes(cli.json("digest", TRACE)) == ["unpriced_model"]
    prices = tmp_path / "prices.toml"
    prices.write_text('version = "1"\n[models.in-house]\ninput = 1\noutput = 2\n[tools]\nt = 0.5\n')
    assert cli.json("reprice", "--prices", prices)["changed"] == 4
    ours, whole = cli.json("digest", TRACE), cli.json("digest", OTHER)
    assert (ours["cost"], ours["findings"], ours["shares"]) == (whole["cost"], [], whole["shares"])
    assert ours["cost"]["usd"] == 0.50012


LATE_RECORDS = [
    root(input=300, output=25, verdict="fail"),
    span("step", "step", 0, 900),
    chat("far", 0, 400, "step", response=UNIQUE, output=13),
    chat("sibling", 1, 399, "step", response=UNIQUE, output=15, nearness=1),
    chat("outer", 500, 900, "step", input=200),
    chat("inner", 510, 890, "outer", input=200),
    tool("t", 400, None, "step"),
    tool("t", 400, 500, "step", status="error"),
    span("guard", "guard", 0, 1, "step", decision="deny"),
    chat("lone", 2, 398, None, trace=OTHER, response=UNIQUE, output=15, nearness=2),
]
SUMMED = "llm_calls, tool_calls, tool_errors, uncached_input, output, cost_nanos, spans, steps, guard_triggers"


def summed(batches):
    """The totals, with the detail deleted between the batches."""
    with tempfile.TemporaryDirectory() as home:
        for number, batch in enumerate(batches):
            if number:
                prune(open_store(home, retain_detail="0s"))
            add(home, batch)
        with open_store(home).read() as snapshot:
            return snapshot.rows(f"SELECT run, stop_reason, verdict, duration_ns, {SUMMED} FROM runs ORDER BY run")


@pytest.mark.slow
@examples(30)
@given(st.lists(st.sampled_from(LATE_RECORDS), min_size=1, max_size=4, unique_by=id), st.data())
def test_late_and_repeated_spans_give_the_totals_that_the_whole_run_would(late, data):
    early = [record for record in LATE_RECORDS if not any(record is each for each in late)]
    again = data.draw(st.lists(st.sampled_from(early), max_size=5))
    assert summed([early, [*late, *again], late]) == summed([LATE_RECORDS])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["agent", "llm"])
def test_a_total_counts_only_until_the_calls_inside_it_arrive(kind):
    remote = span("remote", kind, 0, 900, input=300, output=20)
    calls = [chat("first", 0, 400, "remote"), chat("second", 400, 900, "remote", input=200)]
    assert summed([[root()], [remote]]) == summed([[root(), remote]])
    assert summed([[root(), remote], calls]) == summed([[root(), remote, *calls]])


def test_the_late_usage_of_parallel_streams_is_added_to_each():
    unmetered = {"input": None, "output": None}
    requests = [chat("first", 0, 10, **unmetered), chat("second", 1, 11, **unmetered)]
    ends = [chat("end 1", 400, 400), chat("end 2", 500, 500, input=200)]
    for end in ends:
        end.attributes[attrs.END_ONLY] = True
    assert summed([[root(), *requests], ends]) == summed([[root(), *requests, *ends]])


def test_a_late_callee_gives_a_pruned_run_neither_its_verdict_nor_its_end():
    callee = span("callee", "run", 10, 20, verdict="fail", stop_reason="max_steps")
    assert summed([[root()], [callee]]) == summed([[root(), callee]])


def test_a_fragment_sent_again_changes_nothing_and_a_late_call_is_added(pruned, home, cli):
    before = read_manifest(str(home)).segments
    add(home, healthy_run()[1:])
    assert read_manifest(str(home)).segments == before

    add(home, [chat("late", 100, 200, "step")])
    digest = cli.json("digest")
    assert (digest["spans"], digest["llm_calls"], digest["cost"]["usd"]) == (6, 3, 0.000168)
    assert (digest["stop_reason"], digest["duration_ms"], digest["findings"]) == ("done", 1000, [])
    assert "1 span that came after" in digest["notes"][1]


@pytest.mark.slow
def test_importing_all_of_a_run_again_brings_its_detail_back(tmp_path, cli):
    path = write_otlp(tmp_path / "run.json", healthy_run())
    cli("import", path)
    before = cli.json("digest")
    cli("prune", "--detail", "1d")
    cli("import", path)
    assert (cli.json("digest"), len(cli.json("show")["spans"])) == (before, 5)


@pytest.mark.slow
def test_a_fork_counts_the_calls_of_a_run_whose_summary_is_deleted(home, cli):
    day = 86_400_000
    add(home, [root(), chat("c", 0, 1, response=UNIQUE)])
    add(home, [root(0, 9 * day, trace=OTHER), chat("copy", 0, 1, trace=OTHER, response=UNIQUE, copy=True)])
    assert prune(open_store(home, T0 + 10 * day * 10**6, retain_summaries="5d")).summaries == 1
    assert cli.rows("SELECT run, llm_calls FROM runs") == [[OTHER, 1]]
    assert TRACE not in stored_text(home)


@pytest.mark.parametrize(("threshold", "weight"), [("8", 2), ("c", 4), ("e666", 10), ("fd70a", 100), ("ffbe77", 1000)])
def test_thresholds_mean_what_opentelemetry_says(threshold, weight):
    assert sample_weight(f"a=b,ot=rv:00000000000000;th:{threshold}") == pytest.approx(weight, rel=1e-3)
    digits = int(threshold.ljust(14, "0"), 16)
    assert [is_sampled(f"{digits + step:032x}", 1 / weight) for step in (-(2**42), 2**42)] == [False, True]


@pytest.mark.parametrize("state", ["", "ot=th:0", "other=th:8", "ot=th:8G", "ot=xth:8"])
def test_no_threshold_is_no_weight(state):
    assert sample_weight(state) is None


def test_an_upstream_sample_is_weighted_and_labelled(tmp_path, cli):
    path = write_otlp(tmp_path / "run.json", healthy_run())
    path.write_text(path.read_text().replace('"spanId"', '"traceState":"ot=th:c","spanId"'))
    cli("import", path)
    total = cli.total()
    assert (total["runs"], total["weighted"]["runs"]) == (1, 4)
    assert total["weighted"]["cost_usd"] == pytest.approx(4 * total["cost"]["usd"])
    assert "stands for 4 runs" in cli("digest").out
    assert "only a sample" in cli("usage").out


@pytest.mark.parametrize(("flag", "value"), [("--sample", "5"), ("--sample", "half"), ("--detail", "30")])
def test_a_wrong_share_or_age_deletes_nothing(home, cli, flag, value):
    add(home, healthy_run())
    assert flag.removeprefix("--") in cli.error("prune", flag, value)
    assert runs_with_spans(cli) == {TRACE}
