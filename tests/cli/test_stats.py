from zoneinfo import ZoneInfo

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.spans import chat, hex_id, retry, root, span, tool, write_otlp

from spanbook.features.shared.figures import moment
from spanbook.features.shared.periods import Calendar

HOUR_MS = 3_600_000
CONNECTION = duckdb.connect()


def timed(label, start, end, model, route, ttft, **given):
    timing = {"gen_ai.response.time_to_first_chunk": ttft, "spanbook.response.time_to_first_byte": 0.01}
    return chat(label, start, end, model=model, output=11, **timing, **{"server.address": route}, **given)


@pytest.fixture
def stored(tmp_path, cli):
    """Four runs, six hours apart. All call `small`; the last two also call `large`, and wait for a person."""
    spans = []
    for number in range(4):
        at, trace = number * 6 * HOUR_MS, {"trace": hex_id(str(number), 16)}
        resource = {"service.version": "ab"[number // 2], "tier": ("free", 7)[number % 2]}
        spans += [
            root(at, at + 1000 * (number + 1), verdict="pass" if number else "fail", resource=resource, **trace),
            span("queue", "wait", at, at + 50, **trace),
            timed("one", at + 100, at + 300, "small", "a.example", 0.1, read=80 * (number > 0), **trace),
            tool("search", at + 300, at + 400, events=(retry(at + 350),) * (number == 0), ok=number != 1, **trace),
        ]
        if number >= 2:
            spans += [
                timed("two", at + 400, at + 1400, "large", "b.example", 0.9, **trace),
                span("guard", "guard", at + 1400, at + 1400, decision=("allow", "deny")[number - 2], **trace),
                span("ask", "approval", at + 1400, at + 2900, decision="approved", **trace),
            ]
    cli("import", write_otlp(tmp_path / "stored.json", spans))


def rate(figure):
    return figure["count"], figure["of"]


def test_each_rate_has_its_own_denominator(stored, cli):
    total = cli.total("--objective", "2s")
    names = ("guard_triggers", "tool_first_attempt_failures", "tool_final_failures", "within_objective", "completeness")
    assert [rate(total[name]) for name in names] == [(1, 2), (2, 4), (1, 4), (2, 4), (4, 4)]
    assert (total["latency_ms"]["max"], total["active_latency_ms"]["max"], total["queue_ms"]["p50"]) == (4000, 2500, 50)
    split = total["time_split_ms"]
    assert sum(split.values()) - split["n"] == 2500


def test_ttft_is_of_the_busiest_route_and_never_pooled(stored, cli):
    first = cli.total()["ttft"]
    assert (first["model"], first["route"], first["ttft_ms"]["n"], first["ttft_ms"]["max"]) == (
        "small",
        "a.example",
        4,
        100,
    )
    assert "TTFT p50, small at a.example" in cli("stats").out


def test_by_model_each_call_counts_under_its_own_model(stored, cli):
    large, small = cli.json("stats", "--by", "model")["groups"]
    assert [(each["runs"], each["llm_calls"], each["tokens"]["output"]) for each in (large, small)] == [
        (2, 2, 22),
        (4, 4, 44),
    ]
    assert large["cost"]["usd"] + small["cost"]["usd"] == pytest.approx(cli.total()["cost"]["usd"])
    [route] = small["routes"]
    assert (route["ttft_cached_ms"]["n"], route["tokens_per_second"], route["sends_headers_early"]) == (3, 100, True)
    assert "sent early" in cli("stats", "--by", "model").out


def test_calls_are_grouped_alike_with_and_without_a_join(stored, cli):
    by_release = cli.json("stats", "--by", "tool,release")["groups"]
    assert by_release == cli.json("stats", "--by", "tool,release", "--since", "2020-01-01")["groups"]
    assert [(each["by"]["release"], each["tool_errors"], each["latency_ms"]["p50"]) for each in by_release] == [
        ("a", 1, 100),
        ("b", 0, 100),
    ]


def test_days_are_those_of_the_zone(stored, cli):
    def days(zone):
        return {each["by"]["day"]: each["runs"] for each in cli.json("stats", "--by", "day", "--tz", zone)["groups"]}

    assert days("UTC") == {"2026-09-21": 2, "2026-09-22": 2}
    assert days("Asia/Taipei") == {"2026-09-21": 1, "2026-09-22": 3}


@pytest.mark.slow
@given(st.sampled_from(["Europe/London", "America/Sao_Paulo", "Asia/Kathmandu", "Pacific/Apia"]), st.integers(0, 10**8))
def test_periods_agree_with_the_zones_own_calendar(name, offset):
    zone, first = ZoneInfo(name), 1_300_000_000 * 10**9
    time_ns = first + offset * 10**9
    calendar, local = Calendar(first, first + 10**17, zone), moment(time_ns).astimezone(zone)
    periods = ("hour", "day", "month")
    keys = CONNECTION.execute(
        f"SELECT {', '.join(calendar.sql(each, 't') for each in periods)} FROM (SELECT {time_ns} AS t)"
    )
    hour, day, month = map(calendar.label, periods, keys.fetchone())
    assert (hour[:16], day, month) == tuple(map(local.strftime, ("%Y-%m-%dT%H:00", "%Y-%m-%d", "%Y-%m")))


@pytest.mark.slow
def test_an_attribute_that_is_only_fingerprinted_can_still_be_grouped_and_filtered_by(stored, cli):
    assert [each["runs"] for each in cli.json("stats", "--by", "tier")["groups"]] == [2, 2]
    printed = cli("stats", "--by", "tier").out
    assert "--keep tier" in printed and printed.count("fingerprint") == 1
    assert [cli.total("--where", f"tier={value}")["runs"] for value in ("free", "7", "gold")] == [2, 2, 0]


@pytest.mark.slow
def test_the_latest_score_of_each_run_is_a_metric(stored, cli):
    for number, name, value in ((0, "stars", 1), (0, "stars", 4), (1, "stars", 5), (1, "thumb", "up")):
        cli("score", hex_id(str(number), 16), name, value)
    assert cli.total()["scores"] == {
        "stars": {"n": 2, "mean": 4.5, "labels": {}, "numbers": 2, "coverage": pytest.approx(2 / cli.total()["runs"])},
        "thumb": {
            "n": 1,
            "mean": None,
            "labels": {"up": 1},
            "numbers": 0,
            "coverage": pytest.approx(1 / cli.total()["runs"]),
        },
    }
