"""What is asked of both engines, in order. To cover a new query, add a case that reaches it.

A case is a command line, a function of the store, or a path on the server.
"""

import json
import threading
from datetime import UTC
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from conformance.inputs import AWKWARD, run_id
from msgspec import structs
from support.spans import T0, hex_id, root, tool
from support.talks import FOUND_BY, TALKS

import spanbook
from spanbook.analysis.fields import HAS_TESTS, LABELS
from spanbook.analysis.fields import METRICS as RUN_METRICS
from spanbook.content.files import ContentStore
from spanbook.content.recording import Process, Sibling, encode_lines
from spanbook.features.doctor.data import content_room, one_key, stored_data
from spanbook.features.evaluators import server_job
from spanbook.features.evaluators.evaluating import evaluate
from spanbook.features.evaluators.loading import load_evaluators
from spanbook.features.evaluators.operations import Evaluators
from spanbook.features.evaluators.quota import count_stored_costs
from spanbook.features.evaluators.server_job import Follower
from spanbook.features.export import html
from spanbook.features.prometheus.meter import Meter
from spanbook.features.releases import sample
from spanbook.features.runs.listings import chosen_runs
from spanbook.features.runs.operations import Runs
from spanbook.features.shared import lookup, percentiles
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.lookup import has_traces
from spanbook.features.shared.scores import latest_scores
from spanbook.features.shared.sorting import NAMED_SORTS
from spanbook.features.shared.spending import Spending
from spanbook.features.stats.stats import stats
from spanbook.features.triage.operations import Triage
from spanbook.ingest.importing import import_paths
from spanbook.journal.format import VERSION, Header
from spanbook.journal.writer import JournalWriter
from spanbook.model.activities import OF_RUN, OUTSIDE_RUN
from spanbook.model.records import Log
from spanbook.storage.erasure import forget_run, forget_subject
from spanbook.storage.reading_as import reading_as
from spanbook.storage.store import Store

NEW_YORK, KATHMANDU = ("--tz", "America/New_York"), ("--tz", "Asia/Kathmandu")
NOTHING = ("--release", "none such")


class Fails(tuple):
    """A command that must exit 2. Any other must not, so that two errors never pass for two equal answers."""


def fails(*arguments):
    return Fails(arguments)


def data_checks(store):
    with store.read() as snapshot:
        return list(stored_data(snapshot))


def forget_with_work_outside(store):
    """One user's two runs: one with an activity, and one whose recording names the file of a standalone call."""
    program, content = "ab" * 8, ContentStore(store.home)
    new, old, lone, chained = (hex_id(name, 16) for name in ("new", "old", "lone", "chained"))
    outside, leaver = {OUTSIDE_RUN: program + "c" * 16}, {"user.id": "leaver"}
    spans = [root(trace=new, **leaver, **{OF_RUN: program + "a" * 16}), root(trace=old, **leaver)]
    spans += [tool("t", 0, 1, None, trace=lone, **outside), tool("t", 0, 1, None, trace=chained)]
    for run, other in ((old, chained), (chained, old)):
        first = Process(version=1, run=run, started_ns=T0, command="", from_start=True)
        content.append_recording(run, encode_lines([first, Sibling(file=content.recording_path(other))]))
    content.put("", "fp:0000:0000000000000000", "a log's text")
    store.add([*spans, Log(T0, "INFO", "outside", outside, body="fp:0000:0000000000000000")])
    forgotten = [forget_run(store, new), forget_subject(store, "user", "leaver"), forget_run(store, new, shared=True)]
    assert [(each.runs, each.unsure) for each in forgotten] == [(1, [lone]), (1, [chained]), (0, [])]
    assert forgotten[2].shared_deleted == forgotten[0].shared_kept == 1
    with store.read() as snapshot:
        return (
            forgotten,
            one_key(snapshot, store.settings),
            [each.status for each in content_room(snapshot, store.settings)],
        )


def undated_transcripts(store):
    for text in ("Hi", "Hello"):
        messages = [{"role": role, "content": text} for role in ("user", "assistant")]
        (path := Path(store.home, "chat.json")).write_text(json.dumps({"id": "chat", "messages": messages}))
        result = import_paths(store, [str(path)], None, lambda *_: None)
    return result


def run_with_a_wrong_argument(store):
    def talk(number, room):
        call = {"id": "c", "type": "function", "function": {"name": "book", "arguments": json.dumps({"room": room})}}
        return {"id": f"booking-{number}", "task": "booking", "messages": [{"role": "assistant", "tool_calls": [call]}]}

    (path := Path(store.home, "bookings.json")).write_text(json.dumps([*map(talk, range(3), "AAB")]))
    import_paths(store, [str(path)], None, lambda *_: None)
    result = Triage(scenario="booking").apply(store)
    assert (result.runs[0].run, result.runs[0].message) == ("booking-2", 0)
    return result


def searches_in_text(store):
    (path := Path(store.home, "talks.jsonl")).write_text("\n".join(map(json.dumps, TALKS)))
    recording = Store(structs.replace(store.settings, record=True), store.now_ns)
    import_paths(recording, [str(path)], None, lambda *_: None)
    # As an earlier version writes it, without its run.
    Path(ContentStore(store.home).content_path("refund")).write_text('{"fingerprint": "late", "value": "toaster"}')
    store.refresh()
    assert Runs(search="toaster").apply(store).total == 1
    answers = {text: Runs(search=text, where="name=conversation").apply(store) for text in FOUND_BY}
    assert {text: sorted(each.run for each in listed.runs) for text, listed in answers.items()} == FOUND_BY
    return answers


def evaluate_and_follow(store):
    """One run is evaluated twice and then withdrawn, and another as the server would."""
    (path := Path(store.home, "evaluators.toml")).write_text('[[evaluator]]\nname = "finds"\nmust_call = "find"')
    evaluators = load_evaluators(path)
    follower = Follower(store, evaluators[0], threading.Event())
    follower.start_cursor()
    with store.read() as snapshot:
        count_stored_costs(snapshot, store.settings, evaluators[0])
    store.add([root(trace=hex_id("evaluated", 16), name="evaluated")])
    store.refresh()
    with patch.object(server_job, "_SETTLE_SECONDS", 0):
        follower.catch_up()
    runs = Evaluators(where="name=evaluated")
    reports = [evaluate(store, evaluators, runs, **each) for each in ({}, {"again": True}, {"withdraw": True})]
    done = [(each.failed, each.evaluated, each.withdrawn) for report in reports for each in report.evaluators]
    assert done == [(1, 0, 0), (1, 1, 0), (0, 0, 1)]
    return reports, evaluate(store, evaluators, runs)


def experiment_and_restart(store):
    """Its runs have new ids and times, so it comes last, and only its counts are compared."""

    def is_even(output):
        return output % 2 == 0

    book = spanbook.open()
    book.dataset_import("numbers", [{"id": f"n{number}", "input": number} for number in range(3)])
    results = [book.experiment("numbers", abs, is_even, release="tried", restart=again) for again in (False, True)]
    assert [(each.attempts, each.success.passed) for each in results] == [(3, 2), (3, 2)]
    return [[failure.why for failure in each.failures] for each in results], len(book.experiments().experiments)


def scores_for_a_viewer(store):
    with reading_as("dashboard", "viewer"), store.read() as snapshot:
        return snapshot.rows(f"SELECT run, score FROM ({latest_scores('true')}) AS latest ORDER BY run, score")


def traces_without_runs(store):
    with store.read() as snapshot:
        return has_traces(snapshot)


def exported_page(store):
    with patch.object(html, "datetime") as clock, store.read() as snapshot:
        clock.now.return_value = moment(T0)
        return html.run_file(snapshot, run_id("stream 1"), store.settings, UTC)


def runs_behind_a_row_of_usage(store):
    rows = (
        Spending(since_ns=T0, until_ns=2 * T0, labels=(("model", "home-grown"), ("agent", "root"))),
        Spending(labels=(("session", AWKWARD[1]),)),
    )
    with store.read() as snapshot:
        tests = (each.sql() for each in rows)
        found = [snapshot.rows(f"SELECT run FROM runs WHERE {sql} ORDER BY run", values) for sql, values in tests]
    assert all(found)
    return found


def counters(store):
    """What /metrics gives of all that is stored. With no collector alive, runs are reported by the one named ""."""
    with store.scratch("no-store").read() as empty, store.read() as snapshot:
        snapshot._home_id = ""
        families = Meter(empty).measure(snapshot)
    # A shared store has the first of these for each home, and only it has the second.
    families = [each for each in families if each.name not in ("spanbook.journal_drops", "spanbook.analysis_lag")]
    assert any(series.value for each in families for series in each.series)
    return [(each.name, sorted(each.series, key=lambda series: sorted(series.labels.items()))) for each in families]


def run_that_moves_while_it_is_listed(store):
    with store.read() as snapshot:
        _, elsewhere = snapshot.choose_runs("runs", "false")
        with patch.object(snapshot, "choose_runs", return_value=([run_id("host")], elsewhere)):
            [entry] = chosen_runs(snapshot, "true", None)
    return entry


def sampled_diagnosis(store):
    """Both engines must draw the same runs."""
    with patch.object(sample, "MAX_RUNS", 20), store.read() as snapshot:
        drawn = sample.draw(snapshot, RunFilter())
    assert 5 < len(drawn) < 60
    return drawn.texts, np.nan_to_num(drawn.numbers, nan=-1).tolist()


def last_in_the_past(store):
    with patch.object(lookup, "latest_believable_ns", lambda: T0), store.read() as snapshot:
        return lookup.find_run(snapshot, "last").row.run


def percentiles_in_two_passes(store):
    with patch.object(percentiles, "MOST_HELD", 0), store.read() as snapshot:
        return [stats(snapshot, by, RunFilter()) for by in ([], ["release", "slice"], ["model"])]


def crash_and_go_quiet(store):
    """A program dies with a span open, and a root never comes, after an ingest has seen both runs going."""
    writer = JournalWriter(store.home, Header(VERSION, {}, "", "sdk"), pytest.fail)
    writer.append(root(0, None, trace=run_id("crashed")))
    writer.append(tool("alone", 0, 10, trace=run_id("quiet")))
    Store(store.settings, lambda: T0).refresh()
    writer.close()
    store.refresh()


ON_AN_EMPTY_STORE = [
    traces_without_runs,
    ("runs",),
    ("sessions",),
    ("logs",),
    ("usage",),
    ("waste",),
    fails("digest"),
    fails("check"),
    ("audit",),
]

LOADING = [
    ("import", "in/traffic.json"),
    ("stats", "--by", "release"),
    ("stats", "--release", "tried"),
    ("stats", "--experiment", "yes"),
    ("import", "in/odd.json", "in/logs.json", "--keep", "app.*"),
    ("import", "in/recorded.json", "in/recorded-logs.json", "--record"),
    ("score", "5e551011-0000-4000-8000-000000000001", "early", "1"),
    ("score", run_id("never comes"), "early", "1"),
    ("import", "in/claude"),
    ("import", "in/late.json", "in/logs.json"),
    *(("score", run_id(f"stream {number}"), "quality", value) for number, value in enumerate(("0.25", "1", "good"))),
    ("score", run_id("empty"), "verdict", "fail"),
    ("score", run_id("stream 0"), "verdict", "fail", "--author", "reviewer"),
    ("score", run_id("stream 0"), "verdict", "--withdraw"),
    crash_and_go_quiet,
]

ABOUT_ONE_RUN = [
    (command, run)
    for command in ("digest", "show", "check", "replay")
    for run in ("last", run_id("label 1")[:8], run_id("stream 1"), run_id("stray"), run_id("recorded"))
] + [
    ("digest", "5e551011"),
    ("transcript", run_id("asked in a log")),
    ("digest", run_id("asked in a log")),
    ("digest", run_id("rootless")),
    *((command, run_id("unseen")) for command in ("digest", "show")),
    ("prompts",),
    ("diff", run_id("label 0"), run_id("host")),
    ("diff", "in/other.json", run_id("host")),
    fails("digest", AWKWARD[1]),
]

FILTERS = [
    NOTHING,
    *(("--release", text) for text in AWKWARD[:3]),
    ("--session", AWKWARD[1], "--verdict", "pass", "--user", "user-1"),
    ("--finding", "broken_trace"),
    ("--finding", "waste"),
    ("--where", f"app.tier={AWKWARD[1]}"),
    ("--where", "app.value=1.0"),
    ("--since", "2026-11-01T01:30", "--until", "2026-11-02", *NEW_YORK),
    ("--search", "É"),
    ("--search", "\\"),
    *(("--search", text) for text in ("zebra", "the build", run_id("host"), hex_id("root"))),
    *(("--score", text) for text in ("quality<1", "quality!=good", "quality=1", "quality", "none such")),
    ("--unjudged",),
    ("--model", "home-grown"),
    *(("--where", text) for text in ("app.value=1", "app.tier=-", "app.tier=none such", "tool=-", "host=-")),
    *(("--where", text) for text in ("tool=none such", "agent=root", "service.version=v1", "week=2026-09-21")),
    *(("--has", name) for name in HAS_TESTS),
    ("--slice", "-", "--session", "-", "--verdict", "-"),
    ("--until", "2020-01"),
]

SORTS = (*RUN_METRICS, "cost:asc", "release:desc", "model", "host:desc", "tool", "app.value", "app.tier:desc", "error")

LISTS = [
    ("runs", "--limit", "500"),
    ("triage", "--limit", "500"),
    ("triage", "--unjudged"),
    *(("runs", "--limit", "9", "--sort", order) for order in (*NAMED_SORTS, *SORTS)),
    *(("runs", *each) for each in FILTERS),
    *(("sessions", "--sort", order) for order in (*NAMED_SORTS, *SORTS)),
    fails("runs", "--where", "none.such=1"),
    ("sessions", *NOTHING),
    ("sessions", "--verdict", "pass", "--sort", "runs"),
    ("logs", "--event", "none such"),
    ("logs",),
    ("logs", run_id("label 1"), "--level", "WARN", "--event", AWKWARD[1], "--since", "2026-01-01", "--until", "1d"),
    ("logs", "--unlinked"),
    ("check",),
    ("audit", "--limit", "500"),
    ("audit", run_id("label 1")),
]

METRICS = [
    ("stats", "--objective", "1s"),
    ("stats", *NOTHING),
    ("stats", "--by", "model", *NOTHING),
    ("stats", "--slice", "empty"),
    ("stats", "--by", ",".join(name for name, field in LABELS.items() if not field.call_kind)),
    ("stats", "--by", "provider,error"),
    ("stats", "--by", "host,model", "--sort", "cost"),
    ("usage", "--by", "host,tool,user,app.tier", "--host", "-"),
    *(("stats", "--by", by) for by in ("slice", "model", "release,tool", "app.tier,app.value", "day,model")),
    ("stats", "--by", "hour,day,week,month", *NEW_YORK),
    percentiles_in_two_passes,
    runs_behind_a_row_of_usage,
    fails("stats", "--by", "none.such"),
    ("usage", *NOTHING),
    ("usage", "--until", "2020-01", "--where", "model=-"),
    ("usage", "--by", "", "--model", "home-grown", "--since", "2026-01-01"),
    ("usage", "--by", "model"),
    ("usage", "--by", "block,model"),
    ("usage", "--by", "hour", "--tz", "+05:20", "--since", "2026-01-01"),
    ("usage", "--by", "block", "--service", "-"),
    ("usage", "--by", "project,agent,session"),
    *(("usage", "--by", "month,week,day,hour", *zone) for zone in (NEW_YORK, KATHMANDU)),
]

RELEASES = [
    ("compare", "v1", "v2"),
    ("compare", "v2", "v1"),
    ("diagnose", "v1", "v2"),
    ("compare", "..2026-10-01", "2026-10-01.."),
    fails("compare", "v1", "none such"),
    sampled_diagnosis,
    ("gate", "in/objectives.toml"),
    ("gate", "in/unchanged.toml", "--release", "v2"),
]

DATA_OUT = [
    exported_page,
    *(("export", "--format", name, "-o", "out") for name in ("jsonl", "otlp-json", "perfetto")),
    ("export", "--release", AWKWARD[1], "-o", "out"),
    ("export", run_id("label 2"), "-o", "out"),
    ("sql", "SELECT name, count(*), sum(cost_nanos) / 1e9 AS usd FROM calls GROUP BY name ORDER BY usd DESC, name"),
    *(
        ("sql", f"SELECT * FROM {view} ORDER BY {order}")
        for view, order in [("traces", "run"), ("claims", "run, span_id"), ("spans", "run, span_id"), ("logs", "id")]
    ),
    ("sql", "DESCRIBE runs"),
    (
        "sql",
        "SELECT median(duration_ns), list(DISTINCT slice ORDER BY slice), max(make_timestamp_ns(start_ns)) FROM runs",
    ),
    ("sql", "SELECT count(*), count(DISTINCT hash(Run)) FROM Scores, range(2)"),
    ("sql", "SELECT run, start_ns * 1.5, weight / 0, 0 / 0, spans > 5, problems, codes FROM runs ORDER BY run"),
    ("sql", "SELECT slice, quantile_disc(duration_ns, [0.5, 1]), avg(output) FROM runs GROUP BY ALL ORDER BY 1"),
    ("sql", "SELECT run, duration_ns // 2.0, attributes -> 'app.value' FROM runs ORDER BY run"),
    ("sql", "SELECT run, (SELECT count(*) FROM spans WHERE spans.run = runs.run) FROM runs ORDER BY run"),
    ("sql", "SELECT weight // 2 FROM runs ORDER BY 1"),
    fails("sql", "SELECT * FROM content"),
    fails("sql", "SELECT file FROM runs"),
    fails("sql", "SELECT nothing FROM runs"),
    fails("sql", "SELECT * FROM system.tables"),
    fails("sql", "SELECT * FROM numbers(1)"),
    fails("sql", "DELETE FROM runs"),
]

TOTALS = [("stats", "--by", "release"), ("usage", "--by", "model"), ("runs", "--limit", "500"), ("logs",)]

CHANGING = [
    undated_transcripts,
    searches_in_text,
    ("dataset", "add", "kept", "--since", "1970-01-02", "--limit", "2000"),
    run_with_a_wrong_argument,
    evaluate_and_follow,
    ("evaluators",),
    scores_for_a_viewer,
    ("usage", "--by", "day"),
    ("stats", "--by", "month"),
    ("reprice", "--check", "--prices", "in/prices.toml"),
    ("reprice", "--prices", "in/prices.toml"),
    ("forget", run_id("original")),
    ("forget", "--user", "user-1"),
    ("forget", "--session", AWKWARD[0]),
    forget_with_work_outside,
    *TOTALS,
    ("prune", "--sample", "30%", "--dry-run"),
    ("prune", "--sample", "30%", "--content", "1d"),
    ("digest", run_id("recorded")),
    ("show", run_id("recorded")),
    ("prune", "--detail", "170d"),
    ("import", "in/late.json", "in/odd.json", "--keep", "app.*"),
    ("sql", "SELECT * FROM outlines ORDER BY run"),
    ("reanalyze",),
    last_in_the_past,
    *TOTALS,
    ("prune", "--summaries", "170d", "--audit", "1s"),
    *TOTALS,
    ("audit", "--limit", "500"),
    experiment_and_restart,
]

ON_ANY_STORE = [
    *TOTALS,
    *(("stats", "--by", by) for by in ("model", "tool", "day,project")),
    ("usage", "--by", "day,project,agent,session"),
    ("sessions", "--limit", "500"),
    ("check",),
    data_checks,
]

READING = [
    *ON_AN_EMPTY_STORE,
    *LOADING,
    *ABOUT_ONE_RUN,
    *LISTS,
    *METRICS,
    *RELEASES,
    *DATA_OUT,
    data_checks,
    counters,
    run_that_moves_while_it_is_listed,
]

# The pages that these link to are followed too.
PATHS = [
    "/",
    "/api/runs",
    f"/api/runs/{run_id('label 1')}",
    f"/span?run={run_id('label 1')}&span={hex_id('step')}",
    f"/beside?before={run_id('label 1')}&sort=costliest",
    "/runs?page=2&sort=tokens",
    "/?tz=Asia/Kolkata&since=2026-01-01",
]
