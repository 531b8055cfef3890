import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
from support.cli import codes
from support.spans import healthy_run, hex_id, root, tool, write_otlp

import spanbook


@pytest.fixture
def stored(tmp_path, cli):
    """Four runs, a minute apart, that last 1 to 4 seconds."""
    spans = []
    for number, (release, verdict) in enumerate([("a", "pass"), ("a", "fail"), ("b", "pass"), ("b", None)]):
        run = healthy_run(hex_id(str(number), 16), verdict=verdict, session=f"s{number % 2}", slice="refund")
        for span in run:
            span.resource = {"service.version": release}
            span.start_ns += number * 60 * 10**9
            span.end_ns += number * 61 * 10**9
        spans += run
    cli("import", write_otlp(tmp_path / "stored.json", spans))
    return [hex_id(str(number), 16) for number in range(4)]


def test_the_demo_explains_two_runs_a_bad_release_and_an_incident_in_a_store_of_its_own(home, cli):
    result = cli.json("demo")
    good, bad = result["digests"].values()
    assert (good["verdict"], codes(good)) == ("pass", [])
    assert codes(bad) == ["spinning", "repeated_write", "abnormal_stop", "tool_failure"]
    assert "409 Conflict" in cli(*bad["findings"][0]["next"].split()[1:]).out
    assert (result["diagnosis"]["conclusion"], result["diagnosis"]["root_cause"]) == ("confirmed", "retry_policy")
    assert {release: gate["ok"] for release, gate in result["gates"].items()} == {"incident": False, "fixed": True}
    [incident] = result["incidents"]["incidents"]
    assert (incident["metric"], incident["where"]["tool"], incident["end"]) == ("tool_results", "search_policy", None)
    assert cli.json("runs", "--home", result["home"])["total"] == 2 + 3 * 24 + 8 + 288
    assert not home.exists()
    shutil.rmtree(result["home"])


def test_runs_are_listed_newest_first_and_filtered(stored, cli):
    def listed(*arguments):
        return [stored.index(run["run"]) for run in cli.json("runs", *arguments)["runs"]]

    assert listed() == [3, 2, 1, 0]
    assert listed("--limit", "1") == [3]
    assert listed("--release", "a", "--session", "s1") == listed("--finding", "false_success") == [1]
    assert listed("--since", "2026-09-21T22:15", "--tz", "Asia/Taipei") == [3, 2]
    assert listed("--name", "' OR 1=1 --") == []
    assert "The newest 1 of 4 runs" in cli("runs", "--limit", "1").out


def test_runs_can_be_found_by_a_user_who_is_stored_as_a_pseudonym(cli):
    spanbook.init("svc")
    for user in ("ann", "bob"):
        with spanbook.run(f"run {len(user) + ord(user[0])}", user=user):
            pass
    assert [run["name"] for run in cli.json("runs", "--user", "ann")["runs"]] == ["run 100"]


def test_sessions_total_their_runs(stored, cli):
    sessions = cli.json("sessions")["sessions"]
    assert [(each["session"], each["runs"], each["cost"]["usd"]) for each in sessions] == [
        ("s1", 2, 0.000224),
        ("s0", 2, 0.000224),
    ]
    assert "s1" in cli("sessions").out


def test_stats_give_nearest_rank_percentiles_and_leave_unjudged_runs_out_of_success(stored, cli):
    total = cli.total()
    assert total["latency_ms"] == {"n": 4, "p50": 2000, "p95": 4000, "p99": None, "max": 4000}
    assert (total["success"]["passed"], total["success"]["judged"], total["cost_per_success_usd"]) == (2, 3, 0.000224)
    groups = cli.json("stats", "--by", "release,slice")["groups"]
    assert [(group["by"], group["runs"]) for group in groups] == [({"release": r, "slice": "refund"}, 2) for r in "ab"]
    assert "1 of 2" in cli("stats", "--by", "release").out


def test_p99_needs_a_hundred_runs(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "in", [root(0, n, trace=hex_id(str(n), 16)) for n in range(1, 101)]))
    assert cli.total()["latency_ms"] == {"n": 100, "p50": 50, "p95": 95, "p99": 99, "max": 100}


@pytest.mark.slow
def test_an_empty_store_lists_nothing_and_has_nothing_to_vouch_for(home, cli):
    assert cli.json("runs")["runs"] == cli.json("sessions")["sessions"] == cli.json("logs")["logs"] == []
    assert (cli.total()["runs"], cli.total()["cost"]["usd"], cli.total()["latency_ms"]["p50"]) == (0, None, None)
    assert cli.rows("SELECT count(*) FROM calls") == [[0]]
    for command in ("digest", "show", "check", "export"):
        assert "has no runs" in cli.error(command)
    assert not home.exists()


def test_a_run_is_named_by_a_unique_prefix(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "in", [root(trace="ab" * 15 + end) for end in ("01", "11")]))
    assert cli.json("digest", "AB" * 15 + "1")["run"].endswith("11")
    assert "several" in cli.error("digest", "abab")
    assert "not the start of a run id" in cli.error("digest", "ffff")


def test_logs_are_filtered_and_unlinked_ones_counted(cli):
    spanbook.init("svc")
    spanbook.log("started")
    with spanbook.run("r"):
        spanbook.log("healed", "WARN", attempt=2)
    assert cli.json("logs")["unlinked"] == 1
    for arguments in (["last"], ["--level", "warning"], ["--event", "healed"]):
        assert [log["fields"] for log in cli.json("logs", *arguments)["logs"]] == [{"attempt": 2}]
    assert "healed attempt=2" in cli("logs").out


@pytest.mark.slow
def test_the_latest_verdict_counts(stored, cli):
    cli("score", stored[3], "verdict", "fail")
    cli("score", "last", "stars", "4.5")
    assert codes(cli.json("digest"))[0] == "false_success"
    cli("score", "last", "verdict", "pass")
    assert cli.json("digest")["scores"] == {"verdict": "pass", "stars": 4.5}
    assert cli.total()["success"]["passed"] == 3
    assert "pass or fail" in cli.error("score", "last", "verdict", "maybe")
    assert "finite" in cli.error("score", "last", "stars", "nan")


def test_a_stray_root_names_the_run_that_it_probably_belongs_to(tmp_path, cli):
    path = write_otlp(tmp_path / "in", [*healthy_run(), tool("lost", 500, 600, None, trace="cd" * 16)])
    [problem] = cli.json("check", path, code=1)["problems"]
    assert (problem["code"], problem["run"], problem["probable_run"]) == ("stray_root", "cd" * 16, "ab" * 16)


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM read_text('outside.txt')",
        "SELECT * FROM read_text('store/key')",
        "SELECT * FROM read_text('store/segments/../key')",
        "COPY runs TO 'store/segments/x.csv'",
        "SELECT 1; DROP VIEW runs",
        "SET enable_external_access = true",
        "SELECT nonsense FROM runs",
    ],
)
def test_sql_reads_the_tables_and_nothing_else(tmp_path, stored, cli, query):
    (tmp_path / "outside.txt").write_text("private")
    cli.error("sql", query)
    assert cli.rows("select count(*), max(to_timestamp(start_ns // 1e9)) is not null from runs;") == [[4, True]]


@pytest.mark.mostly_slow
@pytest.mark.parametrize("format", ["jsonl", "otlp", "otlp-json"])
def test_an_export_reads_back_the_same(tmp_path, cli, format):
    spanbook.init("svc", release="1")
    with spanbook.run("r", user="ann", attributes={"tier": ["gold", 1.5]}) as run:
        with spanbook.llm("gpt-4.1-mini", messages="hello") as call:
            call.retry("timeout")
            call.usage(input=100, output=10)
        with spanbook.tool("t", depends_on=[call]):
            spanbook.log("inside")
        run.finish(verdict=True)
    spanbook.run("left open").start()
    spanbook.shutdown()
    before = [cli.json(command, *arguments) for command in ("digest", "show") for arguments in ([], [run.id])]
    cli("export", "--format", format, "-o", "out")
    assert "exists" in cli.error("export", "-o", "out")

    for store in (tmp_path / "store", tmp_path / "other"):
        os.environ["SPANBOOK_HOME"] = str(store)
        cli("import", "out")
        assert [
            cli.json(command, *arguments) for command in ("digest", "show") for arguments in ([], [run.id])
        ] == before
        assert cli.rows("SELECT attributes -> 'tier' FROM runs WHERE name = 'r'") == [[["gold", 1.5]]]
    assert cli.json("logs")["total"] == (format != "otlp")


def test_jq_can_total_an_export(stored, cli):
    if shutil.which("jq") is None:
        pytest.skip("jq is not installed")
    program = "[(map(.cost_usd) | add), (map(.tokens.output) | add)]"
    totals = subprocess.run(
        ["jq", "-s", program], input=cli("export", "--release", "a").out, capture_output=True, text=True
    )
    assert json.loads(totals.stdout) == [pytest.approx(0.000224), 40]


def test_perfetto_puts_parallel_work_on_separate_tracks(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "in", [root(), tool("a", 0, 500), tool("b", 100, 600), tool("c", 700, 800)]))
    events = json.loads(cli("export", "--format", "perfetto").out)["traceEvents"]
    assert {event["name"]: event["tid"] for event in events if event["ph"] == "X"} == {
        "root": 1,
        "a": 1,
        "b": 2,
        "c": 1,
    }


def in_terminal(*arguments):
    leader, follower = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": ""}
    subprocess.run([sys.executable, "-m", "spanbook", *arguments], stdout=follower, env=environment, check=True)
    os.close(follower)
    with open(leader, "rb", buffering=0) as screen:
        return screen.read(65536).decode()


@pytest.mark.slow
def test_output_has_colour_only_in_a_terminal_and_recorded_text_stays_text(tmp_path, cli):
    name = "[red]x\x1b]0;owned\x07\n"
    cli("import", write_otlp(tmp_path / "in", [root(name=name), tool(name, 0, 1, status="error", message=name)]))
    for command in ("digest", "show", "runs"):
        piped, shown = cli(command).out, in_terminal(command)
        assert "\x1b" not in piped
        assert "\x1b[" in shown
        assert "\x1b]" not in shown
        assert "[red]x\\x1b]0;owned" in piped


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["digets"], "digets"),
        (["runs", "--limit", "-1"], "`limit`"),
        (["runs", "--since", "yesterday"], "yesterday"),
        (["runs", "--finding", "spining"], "spinning"),
        (["stats", "--by", "colour"], "colour"),
        (["runs", "--tz", "Mars/Olympus"], "Mars/Olympus"),
    ],
)
def test_bad_usage_is_one_line_that_names_the_cause(cli, arguments, cause):
    assert cause in cli.error(*arguments)
