"""Whatever can be grouped by can be filtered and sorted by, and the three agree."""

from random import Random

import pytest
from support.spans import root, tool, write_otlp
from support.varied_runs import ZONES, varied_runs

import spanbook
from spanbook.analysis.fields import FLAGS, LABELS, METRICS
from spanbook.errors import SpanbookError
from spanbook.features.runs.related_runs import neighbour
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.periods import PERIODS
from spanbook.interfaces.cli.main import main

ATTRIBUTES = ("app.tier", "other.tier", "app.size", "attributes.host", "service.version")
OF_RUNS = {
    "user.id": ("ann", "bob"),
    "spanbook.scenario": ("refund", "Ünï"),
    "spanbook.task.id": ("t1", "t 2"),
    "error.type": ("ValueError", "httpx.ReadTimeout"),
    "app.size": (9, 10, 0.5, -3, "big"),
    "host": ("web-1", "web-2"),
}
OF_MODEL_CALLS = {"server.address": ("api.one.test", "api.two.test"), "gen_ai.provider.name": ("openai", "groq")}


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    spans, draw = varied_runs(40, 1)[0], Random(1).choice
    for span in spans:
        for name, values in {"run": OF_RUNS, "llm": OF_MODEL_CALLS}.get(span.kind, {}).items():
            if value := draw((None, *values)):
                span.attributes[name] = value
    home = tmp_path_factory.mktemp("fields")
    # Through an import, so that users get their pseudonyms.
    file = write_otlp(home / "runs.json", spans)
    assert not main(["import", str(file), "--home", str(home), "--keep", "app.*", "--keep", "host"])
    return spanbook.open(home)


def ids(book, **filters):
    return [run.run for run in book.runs(limit=999, **filters).runs]


@pytest.mark.mostly_slow
@pytest.mark.parametrize("field", [*LABELS, *PERIODS, *ATTRIBUTES])
def test_each_group_of_stats_typed_back_finds_exactly_its_runs(book, field):
    for tz in ZONES if field in PERIODS else ZONES[:1]:
        groups = book.stats(by=field, tz=tz).groups
        printed = [group.by[field] or "-" for group in groups]
        assert len(set(printed)) == len(groups) > 0
        found = []
        for value, group in zip(printed, groups, strict=True):
            # `--model` is the main model, and `--where` also looks at a user's own attribute of the same name.
            is_flag = field in FLAGS and field != "model"
            given = {field: value} if is_flag else {"where": f"{field}={value}"}
            runs = book.runs(**given, ablation="no", tz=tz).runs
            assert (len(runs), sum(run.verdict == "pass" for run in runs)) == (group.runs, group.success.passed), value
            if field != "host":
                assert ids(book, where=f"{field}={value}", ablation="no", tz=tz) == [run.run for run in runs]
            found += [run.run for run in runs]
        if not (field in LABELS and LABELS[field].call_kind):
            assert sorted(found) == sorted(ids(book, ablation="no"))


@pytest.mark.mostly_slow
@pytest.mark.parametrize("field", [*LABELS, *PERIODS, *ATTRIBUTES])
def test_each_row_of_usage_typed_back_gives_its_figures(book, field):
    for group in book.usage(by=field, tz=ZONES[0]).groups[:4]:
        value = group.by[field] or "-"
        filters = [{"where": f"{field}={value}"}]
        filters += [{field: value}] * (field in FLAGS)
        filters += [{"since": value, "until": value}] * (field in ("day", "month"))
        for each in filters:
            total = book.usage(by="", tz=ZONES[0], **each).total
            assert (total.llm_calls, total.tokens, total.cost) == (group.llm_calls, group.tokens, group.cost), each


@pytest.mark.mostly_slow
@pytest.mark.parametrize("field", [name for name in LABELS if name != "pin"])
def test_runs_sort_by_each_field_both_ways_with_the_unknown_last(book, field):
    values = {}
    for group in book.stats(by=field).groups:
        if (value := group.by[field]) is not None:
            for run in ids(book, **{field: value}, ablation="no"):
                values.setdefault(run, value)
    assert values
    for direction in ("asc", "desc"):
        listed = [values.get(run) for run in ids(book, sort=f"{field}:{direction}", ablation="no")]
        assert listed == sorted(values.values(), reverse=direction == "desc") + [None] * (len(listed) - len(values))


@pytest.mark.slow
def test_every_metric_sorts_runs_and_sessions(book):
    for name in METRICS:
        assert ids(book, sort=name) == ids(book, sort=f"{name}:desc")
        assert book.sessions(sort=f"{name}:asc").total == 3
    for direction in ("asc", "desc"):
        costs = [run.cost.usd for run in book.runs(sort=f"cost:{direction}").runs]
        known = sorted((cost for cost in costs if cost is not None), reverse=direction == "desc")
        assert costs == known + [None] * (len(costs) - len(known)) and None in costs
        calls = [each.llm_calls for each in book.sessions(sort=f"llm_calls:{direction}").sessions]
        assert calls == sorted(calls, reverse=direction == "desc")
    assert ids(book, sort="oldest") == ids(book, sort="start:asc") == ids(book, sort="day")


def test_an_attribute_sorts_by_number_and_then_by_text(book):
    expected = [
        run for size in ("-3", "0.5", "9", "10", "big", "-") for run in sorted(ids(book, where=f"app.size={size}"))
    ]
    assert ids(book, sort="app.size") == expected
    assert book.runs(sort="app.size", limit=1).sort_values == {expected[0]: "-3"}


@pytest.mark.slow
@pytest.mark.parametrize("sort", ["cost:asc", "user:desc", "host", "app.size:desc"])
def test_the_next_and_previous_run_follow_the_list(book, sort):
    listed = ids(book, sort=sort)
    with book._source.read() as snapshot:
        for before, after in list(zip([None, *listed], [*listed, None], strict=True))[::4]:
            assert not before or neighbour(snapshot, before, RunFilter(), sort, backwards=False) == after
            assert not after or neighbour(snapshot, after, RunFilter(), sort, backwards=True) == before


@pytest.mark.slow
def test_groups_sort_by_a_label_a_metric_or_a_json_key(book):
    for report in (book.stats, book.usage):
        calls = [group.llm_calls for group in report(by="slice", sort="llm_calls").groups]
        assert calls == sorted(calls, reverse=True)
        *named, last = [group.by["slice"] for group in report(by="slice", sort="slice:desc").groups]
        assert named == sorted(named, reverse=True) and last is None
        prompts = [group.tokens.prompt for group in report(by="release", sort="tokens.prompt:asc").groups]
        assert prompts == sorted(prompts)
        with pytest.raises(SpanbookError, match="did you mean 'cost'"):
            report(by="slice", sort="cots")
    for metric in METRICS.values():
        assert metric.key is None or book.stats(by="slice", sort=metric.name).groups


@pytest.mark.parametrize(("typed", "meant"), [("relase", "release"), ("app.teir", "app.tier"), ("hots", "host")])
def test_an_unknown_field_is_an_error_that_names_the_nearest(book, typed, meant):
    asked = [(report, {"by": typed}) for report in (book.stats, book.usage)]
    asked += [(report, {"sort": typed}) for report in (book.runs, book.sessions)]
    for report in (book.runs, book.sessions, book.stats, book.usage, book.overview):
        asked += [(report, {"where": f"{typed}={value}"}) for value in "1-"]
    for report, parameters in asked:
        with pytest.raises(SpanbookError, match=f"unknown field '{typed}'.*did you mean '{meant}'"):
            report(**parameters)


@pytest.mark.parametrize("parameters", [{"where": "cost=1"}, {"by": "cost"}])
def test_a_metric_is_not_taken_for_a_misspelt_field(book, parameters):
    with pytest.raises(SpanbookError, match="cost is a metric"):
        book.stats(**parameters)


def test_error_is_the_class_that_ended_the_run(cli, tmp_path):
    def run(number, status, **own):
        spans = [root(trace=f"{number:032x}", **own), tool("pay", 1, 2, trace=f"{number:032x}")]
        spans[0].status, spans[1].status, spans[1].attributes["error.type"] = status, "error", "KeyError"
        return spans

    spans = [*run(1, "error", **{"error.type": "TimeoutError"}), *run(2, "error"), *run(3, "ok")]
    cli("import", write_otlp(tmp_path / "runs.json", spans))
    for number, error in enumerate(("TimeoutError", "KeyError", "-"), 1):
        assert [int(each["run"], 16) for each in cli.json("runs", "--error", error)["runs"]] == [number]
