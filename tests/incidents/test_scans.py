"""What a scan says of plain traffic that is stored as spans: a run every 20 seconds, for some hours."""

import shlex

import pytest
from support.spans import T0, chat, hex_id, retry, root, tool, write_otlp

import spanbook
from spanbook.features.incidents.finding import find_incidents
from spanbook.features.incidents.pages import incidents_page
from spanbook.features.incidents.wording import extent
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.page import PageRequest
from spanbook.features.shared.rendering import render
from spanbook.model import attrs
from spanbook.model.empty_results import is_empty_for_its_query
from spanbook.model.records import HOUR, MILLISECOND, SECOND
from spanbook.settings import Settings
from spanbook.storage.store import Store

STEP = 20_000
REFUSED = {"status": "error", "error_type": "429", "input": None, "output": None}


def runs(numbers, change=lambda number: {}, step=STEP):
    """`change` gives more fields for the `run`, the `model` call or the `tool` call of each."""
    spans = []
    for number in numbers:
        at, given = number * step, change(number)
        resource = {"service.name": given.get("service", "shop"), "service.version": given.get("release", "v1")}
        own = {"trace": hex_id(str(number), 16), "resource": resource}
        model = {"server.address": "ab"[number % 2], "input": 1000 + number * 37 % 400} | given.get("model", {})
        spans += [
            root(at, at + 900, **own, **{"user.id": f"user-{number % 7}"}, **given.get("run", {})),
            chat("ask", at, at + 500, **own, **model),
            tool("search", at + 500, at + 900, **own, **{"result": f"page {number}"} | given.get("tool", {})),
        ]
    return spans


def time_of(number, step=STEP):
    return T0 + number * step * MILLISECOND


@pytest.fixture
def store(home):
    return Store(Settings(home=str(home)))


def scan(store, now_ns, known=(), **where):
    with store.read() as snapshot:
        return find_incidents(snapshot, RunFilter(**where), store.settings, known, now_ns)


def host_refuses(number):
    return {"model": REFUSED} if 400 <= number < 500 and number % 2 else {}


@pytest.mark.slow
def test_too_little_is_not_called_quiet(store, cli):
    assert cli.json("incidents")["status"] == "unknown"
    store.add(runs(range(50)))
    assert cli("incidents").out.startswith("Cannot tell from 50 runs")
    store.add(runs(range(50, 400)))
    assert cli.json("incidents")["status"] == "quiet"
    assert cli.json("incidents", "--since", "2026-10-01")["status"] == "unknown"


@pytest.mark.slow
def test_an_incident_keeps_its_id_from_its_start_to_its_end(store):
    store.add(runs(range(700), host_refuses))
    seen = [scan(store, time_of(last), until_ns=time_of(last)).incidents for last in (399, 430, 470, 500, 700)]
    assert seen[0] == [] and len({each.id for [each] in seen[1:]}) == 1
    assert [each.end is None for [each] in seen[1:]] == [True, True, True, False]
    [last] = seen[-1]
    assert (last.where, last.runs, last.share) == ({"host": "b", "error": "429"}, 50, 1)
    assert abs((last.start - moment(time_of(400))).total_seconds()) < 120
    assert abs((last.end - moment(time_of(500))).total_seconds()) < 120
    assert scan(store, time_of(700), since_ns=time_of(600)).status == "quiet"


@pytest.mark.slow
def test_a_known_incident_keeps_its_id_when_it_spreads(store):
    store.add(runs(range(600), lambda number: {"model": REFUSED} if number >= 430 else host_refuses(number)))
    [first] = scan(store, time_of(430), until_ns=time_of(430)).incidents
    [later] = scan(store, time_of(600), [first]).incidents
    assert ("host" in first.where, "host" in later.where, later.id) == (True, False, first.id)


def test_a_total_outage_shows_within_a_minute(store):
    store.add(runs(range(330), lambda number: {"model": REFUSED} if number >= 300 else {}, step=2000))
    [found] = scan(store, time_of(330, 2000)).incidents
    assert (found.metric, found.end) == ("model_errors", None)


@pytest.mark.slow
def test_silence_shows_within_two_minutes_and_stays_while_it_is_known(store):
    store.add(runs(range(1000), step=2000))
    last = time_of(1000, 2000)
    assert scan(store, last + 20 * SECOND).incidents == []
    [found] = scan(store, last + 100 * SECOND).incidents
    assert (found.metric, found.end) == ("traffic", None)
    next_week = last + 7 * 86400 * SECOND
    assert scan(store, next_week).incidents == []
    assert [each.id for each in scan(store, next_week, [found]).incidents] == [found.id]


@pytest.mark.slow
def test_one_service_that_falls_silent_is_named(store):
    numbers = [number for number in range(900) if number % 2 or number < 700]
    store.add(runs(numbers, lambda number: {"service": ("billing", "shop")[number % 2]}))
    [found] = scan(store, time_of(900)).incidents
    assert (found.metric, found.where) == ("traffic", {"service": "billing"})


def test_one_run_that_loops_is_no_incident(store):
    spans = runs(range(400))
    own = {"trace": spans[-1].trace_id, "resource": spans[-1].resource, "name": "search", "status": "error"}
    store.add(spans + [tool(f"try {n}", 399 * STEP + n, 399 * STEP + n + 1, **own) for n in range(200)])
    assert scan(store, time_of(400)).status == "quiet"


@pytest.mark.slow
def test_a_release_on_a_fifth_of_the_traffic_is_handed_to_diagnose(store, cli):
    canary = {"release": "v2", "model": {"input": 6000}}
    store.add(runs(range(700), lambda number: canary if number >= 400 and number % 5 == 0 else {}))
    [found] = cli.json("incidents")["incidents"]
    assert (found["where"], found["metric"]) == ({"release": "v2"}, "prompt_tokens")
    assert "spanbook diagnose v1 v2 --service=shop" in cli("incidents").out


@pytest.mark.slow
def test_a_fallback_counts_against_the_host_and_model_that_failed(store, cli):
    spans = runs(range(560))
    failed = {"error_type": "529", "server.address": "a", "model": "gpt-4.1-mini", attrs.RETRY_FALLBACK: "spare"}
    for number in range(500, 560, 2):
        call = spans[3 * number + 1]
        call.attributes |= {"server.address": "c", attrs.REQUEST_MODEL: "spare"}
        call.events = (retry(number * STEP + 100, **failed),)
    store.add(spans)
    [found] = scan(store, time_of(560)).incidents
    assert (found.where["host"], found.where["error"], found.runs) == ("a", "529", 30)
    assert cli.total("--host", "a")["runs"] == 280


@pytest.mark.slow
def test_sampled_runs_count_for_all_that_they_stand_for(store, cli):
    def sampled(number):
        return {part: {attrs.SAMPLE_WEIGHT: 10} for part in ("run", "model", "tool")}

    store.add(runs(range(2000), step=3000) + runs(range(2000, 3000, 10), sampled, step=3000))
    assert scan(store, time_of(2991, 3000)).incidents == []
    store.add(runs(range(3000, 3300, 10), lambda n: sampled(n) | {"model": REFUSED | sampled(n)["model"]}, step=3000))
    [found] = scan(store, time_of(3291, 3000)).incidents
    assert (found.runs, found.weighted.runs) == (30, 300)
    assert "a sample, of about 300 runs" in extent(found)


@pytest.mark.slow
def test_an_imported_user_is_named_as_the_filter_takes_it(tmp_path, cli):
    grown = {"model": {"input": 9000}}
    write_otlp(tmp_path / "runs.json", runs(range(700), lambda n: grown if n >= 400 and n % 7 == 3 else {}))
    cli("import", tmp_path / "runs.json")
    [found] = cli.json("incidents")["incidents"]
    assert found["where"]["user"].startswith("[user:") and 0 < found["extra_usd"] < found["cost_usd"]
    assert cli.json("runs", "--user", found["where"]["user"])["total"] == cli.json("runs", "--user", "user-3")["total"]
    suggested = next(line for line in cli("incidents").out.splitlines() if line.startswith("Next"))
    assert cli.json(*shlex.split(suggested)[2:])["total"] == found["runs"] == 43


@pytest.mark.slow
@pytest.mark.parametrize("result, words", [("[]", "Empty results"), ("Try later", "Calls with one and the same")])
def test_a_result_is_known_by_its_fingerprint_alone(tmp_path, cli, result, words):
    write_otlp(tmp_path / "runs.json", runs(range(500), lambda n: {"tool": {"result": result}} if n >= 400 else {}))
    cli("import", tmp_path / "runs.json")
    [found] = cli.json("incidents")["incidents"]
    assert found["where"] == {"tool": "search"} and found["summary"].startswith(words)


@pytest.mark.slow
@pytest.mark.parametrize("form", ['{"query": "order N", "results": [], "took": N}', "No results found for 'order N'."])
def test_an_empty_result_that_repeats_its_query_is_seen(tmp_path, cli, form):
    def change(number):
        return {"tool": {"result": form.replace(" N", f" {number}")}} if number >= 400 else {}

    write_otlp(tmp_path / "runs.json", runs(range(500), change))
    cli("import", tmp_path / "runs.json")
    [found] = cli.json("incidents")["incidents"]
    assert found["where"] == {"tool": "search"} and found["summary"].startswith("Empty results")


@pytest.mark.slow
def test_empty_results_that_an_older_release_did_not_mark_are_no_incident(tmp_path, cli):
    def change(number):
        # An older release leaves only a fingerprint.
        result = f"No results found for 'order {number}'." if number >= 400 else f"fp:abcd:{number:016x}"
        return {"tool": {"result": result}}

    write_otlp(tmp_path / "runs.json", runs(range(500), change))
    cli("import", tmp_path / "runs.json")
    assert cli.json("incidents")["incidents"] == []


@pytest.mark.slow
def test_the_sdk_marks_only_the_empty_results_and_the_others_are_known_not_to_be(cli):
    spanbook.init("shop")
    with spanbook.run("chat"):
        for result in ("Order 7 has shipped.", "No results found for 'order 8'."):
            with spanbook.tool("search") as call:
                call.result(result)
    assert cli.rows("SELECT count(*) FROM spans WHERE contains(attributes, 'found_nothing')") == [[1]]
    assert cli.rows("SELECT count(*) FROM calls WHERE NOT emptiness_unknown") == [[2]]


@pytest.mark.parametrize(
    "result", [{"order": "7", "notes": []}, {"query": "a", "results": [1], "items": []}, "No refund for order 7", 7]
)
def test_a_result_with_something_in_it_is_not_empty(result):
    assert not is_empty_for_its_query(result)


@pytest.mark.slow
def test_the_page_shows_a_culprit_as_text_and_links_to_its_runs(store):
    odd = {"server.address": "<b>'%"}
    store.add(runs(range(500), lambda n: {"model": odd | (REFUSED if n >= 400 else {})} if n % 2 else {}))
    request = PageRequest(zone=None, path="/incidents")
    with store.read() as snapshot:
        page = render(incidents_page(snapshot, request, store.settings), request)
    assert "host &lt;b&gt;&#39;%" in page and "/runs?host=%3Cb%3E%27%25&amp;since=" in page


@pytest.mark.slow
def test_one_model_s_longer_answers_are_not_also_an_incident_of_each_host(store):
    spans = []
    for number in range(900):
        host, at = "ab"[number % 2], number * STEP
        model = "large" if number // 2 % 10 < (2 if host == "a" else 6) else "small"
        output = (100 + number * 37 % 40) * (3 if model == "large" and 400 <= number < 600 else 1)
        own, given = {"trace": hex_id(str(number), 16)}, {"server.address": host, "output": output, "model": model}
        spans += [root(at, at + 9000, **own), chat("ask", at, at + 10 * output, **own, **given)]
    store.add(spans)
    [incident] = scan(store, time_of(900)).incidents
    assert (incident.metric, incident.where) == ("output_tokens", {"model": "large"})


@pytest.mark.slow
def test_a_short_outage_has_its_own_rate_and_not_that_of_its_hours(store):
    step = 300_000
    store.add(runs(range(1500), lambda number: {"model": REFUSED} if 1000 <= number < 1016 else {}, step))
    [incident] = scan(store, time_of(1500, step)).incidents
    assert incident.changes[0].during > 0.93


@pytest.mark.slow
def test_the_host_that_stopped_reporting_usage_is_named(store):
    silent = {"model": {"input": None, "output": None}}
    store.add(runs(range(700), lambda number: silent if 400 <= number < 500 and number % 2 else {}))
    [incident] = scan(store, time_of(700)).incidents
    assert (incident.metric, incident.where) == ("telemetry", {"host": "b"})


@pytest.mark.slow
@pytest.mark.parametrize("others_go_on", [False, True])
def test_a_first_batch_in_quiet_hours_is_only_a_note(store, others_go_on):
    numbers = [each for each in range(900) if others_go_on or not 380 <= each < 500 or each % 4 == 0]
    spans = runs(numbers)
    for number in range(400):
        own, at = {"trace": hex_id(f"batch {number}", 16)}, 400 * STEP + number * 4000
        spans += [root(at, at + 900, **own, **{"user.id": "cron"}), chat("ask", at, at + 500, **own, input=1200)]
    store.add(spans + runs(range(900, 910), step=STEP + 200))
    result = scan(store, time_of(920))
    assert [each.metric for each in result.incidents] == ["spend_share"] * others_go_on
    assert any("taken for a scheduled job" in each for each in result.notes) != others_go_on


@pytest.mark.slow
def test_a_first_batch_that_is_still_running_is_unknown(store):
    spans = runs([each for each in range(430) if each < 380 or each % 4 == 0])
    for number in range(400):
        own, at = {"trace": hex_id(f"batch {number}", 16)}, 400 * STEP + number * 30 * STEP // 400
        spans += [root(at, at + 900, **own, **{"user.id": "cron"}), chat("ask", at, at + 500, **own, input=1200)]
    store.add(spans)
    result = scan(store, time_of(430))
    assert (result.status, result.incidents) == ("unknown", [])


@pytest.mark.slow
def test_a_customer_that_is_a_fingerprint_comes_with_the_way_to_keep_it(cli, tmp_path):
    def change(number):
        grown = {"model": {"input": 9000}} if number >= 400 and number % 5 == 0 else {}
        return {"run": {"app.customer": f"customer-{number % 5}"}} | grown

    write_otlp(tmp_path / "runs.json", runs(range(600), change))
    cli("import", str(tmp_path / "runs.json"))
    assert any("--keep app.customer" in each for each in cli.json("incidents")["notes"])


@pytest.mark.slow
def test_a_user_whose_calls_all_fail_has_not_taken_over_the_spend(store):
    spans = runs(range(700))
    for number in range(400):
        own, at = {"trace": hex_id(f"refused {number}", 16)}, 400 * STEP + number * 10_000
        spans += [root(at, at + 900, **own, **{"user.id": "new"}), chat("ask", at, at + 500, **own, **REFUSED)]
    store.add(spans)
    assert [each.metric for each in scan(store, time_of(700)).incidents] == ["model_errors"]


def days_and_nights(hours, extra):
    """Sixty runs an hour by day and six by night. `extra` gives, for an hour, more runs as (minute, user, tokens)."""
    spans = []
    for hour in range(hours):
        step = 1 if 8 <= (T0 // HOUR + hour) % 24 < 20 else 10
        usual = [(minute, f"user-{(hour + minute) % 11}", 1000 + minute * 37 % 400) for minute in range(0, 60, step)]
        for number, (minute, user, tokens) in enumerate(usual + extra(hour, usual)):
            own, at = {"trace": hex_id(f"{hour} {number}", 16)}, round((hour * 60 + minute) * 60_000) + number
            spans += [root(at, at + 900, **own, **{"user.id": user}), chat("ask", at, at + 500, **own, input=tokens)]
    return spans


def hour_of(day, hour):
    return day * 24 + (hour - T0 // HOUR) % 24


@pytest.mark.slow
@pytest.mark.parametrize("hours", [20, 26])
def test_a_user_s_share_of_spend_lasts_through_the_night(store, hours):
    start = hour_of(2, 11)

    def extra(hour, usual):
        doubled = [each for each in usual if each[0] % 3] if len(usual) > 6 else usual[1:3]
        return [(minute, "user-3", tokens) for minute, _, tokens in doubled if hour >= start]

    store.add(days_and_nights(start + hours, extra))
    [incident] = scan(store, T0 + (start + hours) * HOUR).incidents
    assert (incident.metric, incident.end) == ("spend_share", None)


@pytest.mark.slow
def test_the_last_minutes_of_the_nightly_batch_are_routine(store):
    last = hour_of(4, 2)

    def extra(hour, usual):
        past = 60 - T0 % HOUR / HOUR * 60
        minutes = range(-30, 3 if hour == last - 1 else 0) if hour % 24 == (last - 1) % 24 else ()
        return [(past + minute, f"user-{each}", 5000 + each) for minute in minutes for each in range(4)]

    store.add(days_and_nights(last + 1, extra))
    assert scan(store, T0 + (last + 1) * HOUR).incidents == []
