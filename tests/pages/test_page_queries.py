import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.spans import T0, TRACE, chat, healthy_run, hex_id, root, span, tool, write_otlp

from spanbook.features.overview.overview import overview
from spanbook.features.releases.history import latest_releases
from spanbook.features.runs.listings import list_runs, list_sessions
from spanbook.features.runs.related_runs import alike_runs, neighbour
from spanbook.features.shared.charts import Datum, chart
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import RunFilter, parse_filter
from spanbook.features.shared.lookup import find_run
from spanbook.features.shared.sorting import NAMED_SORTS
from spanbook.features.stats.stats import stats
from spanbook.features.trace.messages import cards
from spanbook.features.trace.show import Inspection
from spanbook.features.trace.timeline import Timeline, trunks_of
from spanbook.features.trace.waterfall import Layout
from spanbook.settings import Settings
from spanbook.storage.store import Store

HOUR = 3_600_000
ALL = RunFilter()


@pytest.fixture
def stored(home):
    def store(spans):
        opened = Store(Settings(home=str(home)))
        opened.add(spans)
        return opened.read()

    return store


def run(number, start=0, took=1000, service="support", release=None, **labels):
    shared = {"trace": f"{number:032x}", "resource": {"service.name": service, "service.version": release}}
    return [root(start, start + took, **shared, **labels), chat("chat", start, start + 1, input=number % 3, **shared)]


def drawn(snapshot):
    return Layout(Inspection(find_run(snapshot, TRACE), None))


def rows_of(drawing, zoom=""):
    timeline = Timeline(drawing, trunks_of(drawing), zoom)
    return [timeline.row(number) for number in range(timeline.size)]


@pytest.mark.parametrize(
    ("gap_hours", "period"), [(0.05, "minute"), (2, "hour"), (40, "day"), (400, "week"), (2000, "month")]
)
def test_each_point_selects_just_its_runs_and_agrees_with_stats(stored, gap_hours, period):
    # The clocks of this zone change within the longer stretches.
    zone = ZoneInfo("Australia/Adelaide")
    spans = [each for n in range(1, 17) for each in run(n, n * gap_hours * HOUR, n * 100, verdict=n % 3 > 0)]
    where = RunFilter(since_ns=T0 + round(gap_hours * HOUR * 2) * 10**6)
    with stored(spans) as snapshot:
        result = overview(snapshot, where, zone)
        assert (result.period, sum(point.metrics.runs for point in result.points)) == (period, 15)
        assert result.points[0].since == moment(where.since_ns)
        for point in (result.points[0], result.points[-1]):
            since, until = (
                (end - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
                for end in (point.since, point.until)
            )
            [group] = stats(snapshot, [], RunFilter(since_ns=since * 1000, until_ns=until * 1000)).groups
            for name in set(point.metrics.__struct_fields__) - {"abnormal_stops", "runs_with_findings"}:
                assert getattr(point.metrics, name) == getattr(group, name), name


def test_the_overview_ranks_slices_counts_gaps_and_leaves_out_ablations(stored):
    spans = [*run(1, took=100, slice="quick"), *run(2, took=900, slice="slow", stop_reason="max_steps")]
    spans += [*run(3, took=5000, slice="quick", pin="model"), chat("unmetered", 0, 1, input=None, trace=f"{1:032x}")]
    with stored(spans) as snapshot:
        result = overview(snapshot, ALL, UTC)
        assert [(each.by, each.runs) for each in result.slices] == [({"slice": "slow"}, 1), ({"slice": "quick"}, 1)]
        assert (result.findings["abnormal_stop"].count, result.points[0].abnormal_stops) == (1, 1)
        assert (result.ablation_runs, result.telemetry["unmetered"].count) == (1, 1)
        for gap, rate in result.telemetry.items():
            assert list_runs(snapshot, RunFilter(telemetry=gap, ablation="no"), 9).total == rate.count


def test_a_release_is_paired_with_the_one_before_it_in_its_own_service(stored):
    spans = [*run(1, 0, release="a1"), *run(2, 10, service="other", release="b1"), *run(3, 20, release="a2")]
    with stored(spans) as snapshot:
        pairs = [(each.name, each.previous) for each in latest_releases(snapshot, ALL)]
    assert pairs == [("a2", "a1"), ("b1", None), ("a1", None)]


@pytest.mark.slow
def test_pages_and_neighbours_follow_each_order_through_ties(stored):
    spans = [each for n in range(1, 6) for each in run(n, n % 2, n % 3 * 100, session=f"s{n % 2}")]
    with stored(spans) as snapshot:
        for sort in (*NAMED_SORTS, "tokens"):
            ids = [each.run for each in list_runs(snapshot, ALL, 9, sort).runs]
            paged = [list_runs(snapshot, ALL, 3, sort, offset) for offset in (0, 3, 6)]
            assert [each.run for page in paged for each in page.runs] == ids
            assert {page.total for page in paged} == {5}
            assert [neighbour(snapshot, each, ALL, sort, backwards=False) for each in ids] == [*ids[1:], None]
            assert neighbour(snapshot, ids[2], ALL, sort, backwards=True) == ids[1]
        assert [each.duration_ms for each in list_runs(snapshot, ALL, 9, "slowest").runs] == [200, 200, 100, 100, 1]
        assert [each.runs for each in list_sessions(snapshot, ALL, 1, "runs", 1).sessions] == [2]
        assert list_sessions(snapshot, ALL, 1, "costliest", 5).total == 2


def test_a_session_counts_its_runs_with_each_finding(stored):
    spans = [each for n in (1, 2, 3) for each in run(n, session="s", stop_reason="max_steps" if n > 1 else None)]
    with stored(spans) as snapshot:
        assert [each.findings for each in list_sessions(snapshot, ALL, 9).sessions] == [{"abnormal_stop": 2}]


def test_search_finds_ids_labels_models_and_findings_and_has_no_wildcards(stored):
    with stored([*run(1, slice="Refunds"), *run(0xAB << 120, stop_reason="max_steps")]) as snapshot:
        texts = ("REFUND", "ab00", "abnormal", "4.1-mini", "%", "r_fund", "'")
        filters = (parse_filter({"search": text}, snapshot, Settings(home=snapshot.home), None) for text in texts)
        assert [list_runs(snapshot, where, 9).total for where in filters] == [1, 1, 1, 2, 0, 0, 0]


def test_the_first_run_offered_for_a_diff_is_of_the_same_scenario(stored):
    spans = [*run(1, 0, scenario="a"), *run(2, 90, scenario="b"), *run(3, 100, scenario="a"), *run(4, name="other")]
    with stored([*spans, *run(5, 101, scenario="a")]) as snapshot:
        assert [int(each.run, 16) for each in alike_runs(snapshot, f"{3:032x}")] == [1, 5, 2]


def test_repeats_are_collapsed_but_calls_that_differ_are_not(stored):
    spans = [root(0, 3000)]
    for n in range(5):
        spans += [chat(f"c{n}", n * 100, n * 100 + 50, name="chat")]
        spans += [tool(f"t{n}", n * 100 + 50, n * 100 + 90, name="pay", arguments="same", status="error")]
    spans += [tool(f"d{n}", 1000 + n, 1001 + n, name="read", arguments=f"file {n}") for n in range(6)]
    with stored(spans) as snapshot:
        result = drawn(snapshot)
    [repeats] = result.repeats
    assert (repeats.first, repeats.end, repeats.copies, repeats.names) == (3, 11, 4, ["chat", "pay"])
    assert (repeats.failures, repeats.duration_ms, repeats.usd) == (4, 390, 0.000224)
    assert result.failures_inside[0] == 5


def test_red_lines_lead_only_to_failures(stored):
    spans = [root(), span("a", "step", 0, 400), tool("bad", 0, 9, "a", status="error")]
    with stored([*spans, span("b", "step", 500, 900), tool("fine", 500, 600, "b")]) as snapshot:
        rows = rows_of(drawn(snapshot))
    assert [row.node.name for row in rows if "red" in row.trunk] == ["a", "bad"]


def test_a_wrong_clock_is_marked_and_does_not_stretch_the_axis(stored):
    late = tool("late", 30_000, 30_200, "step", resource={"service.name": "elsewhere"})
    with stored([*healthy_run(), late]) as snapshot:
        result = drawn(snapshot)
    rows = {row.node.name: row for row in rows_of(result)}
    assert (rows["first"].width, rows["late"].x + rows["late"].width) == (40, 100)
    assert ("outside_parent", "tag red") in rows["late"].remarks
    zoomed = {row.node.name: (row.x, row.width) for row in rows_of(result, hex_id("search"))}
    assert (zoomed["search"], zoomed["late"][1]) == ((0, 100), 0)


def test_a_missing_parent_is_a_marked_gap_until_it_arrives(stored):
    now = (time.time_ns() - T0) // 10**6

    def marks(spans):
        with stored(spans) as snapshot:
            return [text for row in rows_of(drawn(snapshot)) for text, style in row.remarks if "tag" in style]

    assert marks([chat("inner", now, now + 1, "middle")]) == ["parent not here yet"]
    assert marks([root(now, now + 9)]) == ["orphan_span"]
    assert marks([span("middle", "step", now, now + 5)]) == []


def test_a_count_that_is_only_a_lower_bound_is_not_shown_as_whole(cli, tmp_path):
    spans = [root(), chat("cut", 0, 9, **{"spanbook.usage.at_least": True}), chat("whole", 10, 19)]
    shown = cli.json("show", write_otlp(tmp_path / "run.json", spans))["spans"]
    assert [node["tokens"]["coverage"] for node in shown[1:]] == [0, 1]


def test_a_chart_draws_no_mark_for_an_unknown_value():
    data = [Datum(n, n + 1, [value], ["tip"], "/") for n, value in enumerate((3, None, 0))]
    line = chart(data, ["accent"], str)
    assert [len(column.marks) for column in line.columns] == [1, 0, 1]
    assert [text for _, text in line.levels] == ["3.0", "0.0"]
    assert chart(data[1:2], ["accent"], str) is None


_KEYS = st.sampled_from(["role", "parts", "content", "type", "text", "name", "arguments", "response", "other"])
_TEXTS = st.sampled_from(["text", "tool_call", "tool_call_response", "reasoning", "user", "[1]", "{", ""])
_VALUES = st.recursive(
    st.none() | st.integers(0, 2) | _TEXTS, lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner), max_leaves=8
)


@pytest.mark.slow
@settings(max_examples=100)
@given(st.sampled_from(["gen_ai.input.messages", "gen_ai.system_instructions", "other"]), st.lists(_VALUES, max_size=2))
def test_content_of_any_shape_makes_cards_of_text(name, value):
    for card in cards({name: value}):
        assert isinstance(card.title + card.preview + "".join(each.label + each.text for each in card.pieces), str)


def test_messages_become_cards_in_the_order_of_the_conversation():
    call = {"type": "tool_call", "name": "pay", "arguments": '{"sum": 5}'}
    content = {
        "gen_ai.output.messages": [{"role": "assistant", "parts": [call]}],
        "gen_ai.input.messages": '[{"role": "user", "content": "Pay", "name": "sam", "mood": "calm"}]',
    }
    said = [(card.title, [(each.label, each.text) for each in card.pieces]) for card in cards(content)]
    assert said == [
        ("user · sam", [("", "Pay"), ("mood", "calm")]),
        ("assistant · output", [("calls pay", '{\n  "sum": 5\n}')]),
    ]


def test_a_release_names_every_service_whose_runs_it_counts(stored):
    with stored([*run(1, 0, service="shop", release="1"), *run(2, 10, service="mail", release="1")]) as snapshot:
        [release] = overview(snapshot, ALL, UTC).releases
    assert (release.services, release.metrics.runs) == (["shop", "mail"], 2)


def test_runs_without_step_spans_do_not_count_as_having_no_steps(stored):
    steps = [span(f"step {n}", "step", n, n + 1, trace=f"{1:032x}") for n in range(4)]
    with stored([*run(1), *steps, *run(2), *run(3)]) as snapshot:
        assert overview(snapshot, ALL, UTC).total.steps_per_run == 4
