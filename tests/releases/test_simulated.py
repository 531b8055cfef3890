"""Diagnosis of noisy simulated traffic. benchmarks/diagnosis.py runs many more trials."""

from dataclasses import replace
from random import Random

import pytest
from support.spans import chat, hex_id, retry, root, tool, write_otlp
from support.traffic import CAUSES, WAYS, Release, World, trial

from spanbook.features.releases import sample
from spanbook.features.releases.diagnose import diagnose
from spanbook.features.releases.gate import gate
from spanbook.features.releases.tasks import Task
from spanbook.features.shared.filters import RunFilter
from spanbook.settings import Settings
from spanbook.storage.store import Store

RUNS = 400


def diagnosed(home, base, new):
    store = Store(Settings(home=str(home)))
    store.add(base + new)
    with store.read() as snapshot:
        return diagnose(snapshot, "base", "new", RunFilter())


def simulate(home, world, runs=RUNS, scenarios=0, **given):
    base = world.spans("base", runs, scenarios=scenarios)
    return diagnosed(home, base, world.spans("new", runs, scenarios=scenarios, **given))


def verdict(report):
    return report.conclusion, report.root_cause, report.affected_slices


@pytest.mark.mostly_slow
@pytest.mark.parametrize("seed, case", list(enumerate((*CAUSES, "traffic_mix"), 100)))
def test_a_planted_cause_and_its_slice_are_named(home, seed, case):
    given, slices = trial(world := World(seed), case)
    report = simulate(home, world, **given)
    assert verdict(report) == ("likely", case, slices)
    assert report.supporting_runs
    assert not set(report.supporting_runs) & set(report.counter_runs)


@pytest.mark.slow
@pytest.mark.parametrize("seed, cause, way", [(seed, c, w) for c in CAUSES for w in WAYS[c] for seed in (200, 201)])
def test_each_way_of_each_cause_is_named(home, seed, cause, way):
    world = World(seed)
    report = simulate(home, world, releases={world.target.name: world.plant(cause, Random(seed), way=way)})
    assert verdict(report) == ("likely", cause, [world.target.name])


@pytest.mark.slow
@pytest.mark.parametrize("seed, runs, scenarios", [(1, 400, 0), (2, 30, 0), (3, 24, 24), (4, 200, 20)])
def test_no_change_is_no_regression_and_says_what_could_have_shown(home, seed, runs, scenarios):
    report = simulate(home, World(seed), runs, scenarios)
    assert verdict(report) == ("no_regression", None, [])
    latency = next(change for change in report.comparison.overall.changes if change.metric == "latency")
    assert latency.interval[0] < 0 < latency.interval[1] < 2 * latency.detectable


@pytest.mark.slow
def test_two_causes_give_no_single_one(home):
    world, chance = World(5), Random(0)
    both = world.plant("queue", chance, release=world.plant("tool_latency", chance))
    report = simulate(home, world, releases={world.target.name: both})
    assert verdict(report) == ("inconclusive", None, [world.target.name])
    assert "tool_latency, queue" in report.summary


def with_bare_retry_events(seed):
    world = World(seed)
    world.retries_as_events, world.states_delay = True, False
    return world


@pytest.mark.parametrize(
    "release, cause",
    [
        (Release(longer_back_off=4), "retry_policy"),
        (Release(model_retries=0.7), "provider_errors"),
        (Release(slower_tool=2), "tool_latency"),
        (Release(slower_tool=2, longer_back_off=4), None),
    ],
)
@pytest.mark.slow
def test_a_wait_that_no_retry_event_states_is_not_a_slower_call(home, release, cause):
    world = with_bare_retry_events(12)
    assert simulate(home, world, 250, releases={world.target.name: release}).root_cause == cause


def parallel_tools(name, slowness):
    chance, spans = Random(name), []
    for number in range(100):
        common, ends = {"trace": hex_id(f"{name} {number}", 16), "resource": {"service.version": name}}, []
        for label in ("search", "browse"):
            first, second = (100 * slowness * chance.lognormvariate(0, 0.3) for _ in range(2))
            events = (retry(first),) if chance.random() < 0.45 else ()
            ends.append(first + second * len(events))
            spans.append(tool(label, 0, ends[-1], events=events, **common))
        spans.append(root(0, max(ends), **common))
    return spans


def test_slower_tools_are_found_where_retries_beside_them_hide_their_time(home):
    assert diagnosed(home, parallel_tools("base", 1), parallel_tools("new", 1.6)).root_cause == "tool_latency"


@pytest.mark.slow
def test_a_longer_prompt_does_not_account_for_inputs_that_also_spread_out(home):
    world = World(13)
    world.target.system_tokens = 500
    report = simulate(home, world, releases={world.target.name: Release(longer_prompt=3, more_documents=2)})
    assert verdict(report) == ("inconclusive", None, [world.target.name])


def one_slice(seed, *, sizes):
    world = World(seed)
    world.kinds, world.states_sizes = [world.target], sizes
    return world


@pytest.mark.parametrize(
    "seed, release",
    [
        (0, Release(longer_prompt=2, more_documents=3)),
        (0, Release(longer_prompt=3, more_history=1)),
        (0, Release(busier_prompt=2, more_history=1)),
        (0, Release(busier_prompt=4, more_documents=1)),
        (1, Release(wordier_prompt=6, slower_model=1)),
        (4, Release(lost_cache=0.6, slower_model=0.7)),
    ],
)
@pytest.mark.slow
def test_a_second_cause_does_not_hide_in_what_the_first_would_bring(home, seed, release):
    world = one_slice(seed, sizes=False)
    assert simulate(home, world, 100, releases={world.target.name: release}).conclusion == "inconclusive"


@pytest.mark.parametrize("system, documents, cause", [(1, 0, "prompt"), (0, 1, "context"), (1, 1, None)])
@pytest.mark.slow
def test_sizes_tell_a_changed_prompt_from_context_that_grew_by_the_same_factor(home, system, documents, cause):
    world = one_slice(0, sizes=True)
    world.target.system_tokens = world.target.document_tokens = 2000
    release = Release(longer_prompt=2 * system, more_documents=documents, reworded=True)
    report = simulate(home, world, 100, releases={world.target.name: release})
    assert (report.comparison.regression, report.root_cause) == (True, cause)


@pytest.mark.parametrize("loses", ["usage", "parents", "spans"])
@pytest.mark.slow
def test_missing_telemetry_in_the_affected_slice_gives_no_cause(home, loses):
    world = World(6)
    lossy = replace(world.plant("queue", Random(0)), lossy=0.4, loses=loses)
    report = simulate(home, world, 200, releases={world.target.name: lossy})
    assert (report.conclusion, report.root_cause) == ("inconclusive", None)
    assert "telemetry" in report.actions[0]


@pytest.mark.slow
def test_runs_that_lost_their_slice_with_their_root_count_against_the_affected_slice(home):
    world, chance = World(6), Random(0)
    world.target.share = sum(kind.share for kind in world.kinds if kind is not world.target) / 6
    new = world.spans("new", RUNS, {world.target.name: Release(longer_queue=10)})
    new = [each for each in new if each.attributes.get("spanbook.slice") != world.target.name or chance.random() > 0.4]
    report = diagnosed(home, world.spans("base", RUNS), new)
    assert verdict(report) == ("inconclusive", None, [world.target.name])
    assert report.completeness.affected_slices < 0.8 < 0.9 <= report.completeness.overall


@pytest.mark.slow
def test_lost_telemetry_is_not_a_clean_bill_of_health(home):
    world = World(6)
    report = simulate(home, world, 200, releases={world.target.name: Release(lossy=0.8, loses="usage")})
    assert report.conclusion == "inconclusive"
    assert "could hide a change" in report.unknowns[0]


@pytest.mark.slow
def test_a_fall_in_success_needs_an_executed_ablation(home):
    world = World(7)
    report = simulate(home, world, releases={world.target.name: Release(success_fall=0.5, reworded=True)})
    assert verdict(report) == ("inconclusive", None, [world.target.name])
    assert "Only an executed ablation" in report.summary


@pytest.mark.slow
def test_pairing_finds_a_change_in_few_runs(home):
    world = World(8)
    report = simulate(home, world, 80, 80, releases={world.target.name: Release(slower_tool=4)})
    assert (report.comparison.paired, *verdict(report)) == (True, "likely", "tool_latency", [world.target.name])


@pytest.mark.slow
def test_a_large_release_is_sampled_and_still_counted_exactly(home, monkeypatch):
    monkeypatch.setattr(sample, "MAX_RUNS", 300)
    world = World(9)
    heavier, shares = world.heavier_mix()
    report = simulate(home, world, 600, shares=shares)
    assert verdict(report) == ("likely", "traffic_mix", [heavier])
    assert (report.comparison.overall.new.runs, report.comparison.sampled_runs < 700) == (600, True)


def by_region(world, name, counts, releases=None):
    """Each region has traffic of its own: `releases` says what is different there, in every slice."""
    spans = []
    for region, runs in counts.items():
        different = dict.fromkeys((kind.name for kind in world.kinds), (releases or {}).get(region, Release()))
        for span in world.spans(f"{name} {region}", runs, different):
            span.resource = {"service.version": name, "region": region}
            spans.append(span)
    return spans


@pytest.mark.slow
def test_a_slice_can_be_the_value_of_any_attribute_that_arrives_as_otlp(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_KEEP", "region")
    world, counts = World(10), {"eu": 60, "us": 120, "asia": 60}
    spans = by_region(world, "base", counts) + by_region(world, "new", counts, {"eu": Release(longer_queue=5)})
    cli("import", write_otlp(tmp_path / "traffic.json", spans))
    report = cli.json("diagnose", "base", "new", "--out", "report")
    assert (report["root_cause"], report["affected_slices"]) == ("queue", ["region=eu"])
    cli("gate", "report/tasks.toml", "--release", "new", code=1)
    cli("gate", "report/tasks.toml", "--release", "base")


@pytest.mark.slow
def test_a_shift_in_the_mix_of_an_attribute_is_not_blamed_on_the_release(home):
    world, far = World(11), {"far": Release(slower_tool=5)}
    base, new = (
        by_region(world, "base", {"near": 180, "far": 40}, far),
        by_region(world, "new", {"near": 60, "far": 160}, far),
    )
    assert diagnosed(home, base, new).root_cause == "traffic_mix"


def one_call_each(release, milliseconds, model="gpt-4.1-mini", **given):
    spans = []
    for number, took in enumerate(milliseconds):
        common = {"trace": hex_id(f"{release} {number}", 16), "resource": {"service.version": release}}
        spans += [root(0, took, **common), chat("c", 0, took, model=model, **common, **given)]
    return spans


@pytest.mark.slow
@pytest.mark.parametrize("runs, metric", [(25, "latency_p50_ms"), (400, "latency_p95_ms")])
def test_a_task_limits_the_p95_only_where_a_healthy_release_would_keep_to_it(home, runs, metric):
    chance = Random(1)
    base, new, healthy = ([scale * chance.lognormvariate(0, 0.3) for _ in range(runs)] for scale in (100, 170, 100))
    healthy[:2] = 260, 270
    report = diagnosed(home, one_call_each("base", base) + one_call_each("fixed", healthy), one_call_each("new", new))
    assert [task.metric for task in report.tasks if "latency" in task.metric] == [metric]
    store = Store(Settings(home=str(home)))
    with store.read() as snapshot:
        gates = [gate(snapshot, report.tasks, RunFilter(release=name), store.settings) for name in ("new", "fixed")]
    assert [each.ok for each in gates] == [False, True]


def test_a_price_that_was_nothing_has_no_percentage(home):
    free = one_call_each("base", [100] * 20, "llama3", **{"gen_ai.provider.name": "ollama"})
    report = diagnosed(home, free, one_call_each("new", [100] * 20))
    [changes] = [each.changes for each in report.candidates if each.factor == "model"]
    assert "the price of a token rose from nothing" in changes


def test_refused_calls_do_not_lower_the_tokens_per_call(home):
    refused = chat("refused", 0, 1, input=None, output=None, status="error", **{"http.response.status_code": 429})
    store = Store(Settings(home=str(home)))
    store.add([root(), refused, chat("answered", 1, 9, input=100, output=10)])
    tasks = [Task(f"{side}_tokens_per_call", max=60, min_runs=1) for side in ("input", "output")]
    with store.read() as snapshot:
        checks = gate(snapshot, tasks, RunFilter(), store.settings).checks
    assert [(check.value, check.status) for check in checks] == [(100, "fail"), (10, "pass")]
