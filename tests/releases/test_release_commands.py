"""compare, diagnose and gate on small paired releases, as a user runs them."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from support.spans import chat, hex_id, root, span, tool, write_otlp

from spanbook.features.releases.results import diagnosis_schema

SCHEMA_FILE = Path(__file__).parents[2] / "docs" / "diagnosis.schema.json"
HOUR_MS = 3_600_000
ODD_SLICE = 'pay|ments <b>"x"\x1b[2J'


def release(name, hour, *, replans=False, serial=False, environment=None):
    """Six scenarios that search twice at once, and six that pay, of which three retry."""
    resource, spans = {"service.version": name, "deployment.environment.name": environment}, []
    for number in range(12):
        at, work = hour * HOUR_MS + number * 10_000, [(chat, "plan", 0, 100 + number, {})]
        if number < 6:
            second = 400 if serial else 200
            work += [(tool, "search", 200, 400, {}), (tool, "browse", second, second + 200, {})]
        elif number < 9:
            work += [(tool, "pay", 200, 300, {})]
        else:
            resumed = 500 if replans else 310
            work += [(tool, "pay 1", 200, 300, {"name": "pay", "attempt": 1, "status": "error"})]
            work += [(chat, "replan", 305, 495, {})] * replans
            work += [(tool, "pay 2", resumed, resumed + 100, {"name": "pay", "attempt": 2})]
        common = {"trace": hex_id(f"{name} {number} {environment}", 16), "resource": resource}
        labels = {"slice": "search" if number < 6 else ODD_SLICE, "scenario": f"s{number}", "verdict": "pass"}
        spans.append(root(at, at + work[-1][3], **labels, **common))
        spans += [make(label, at + start, at + end, **given, **common) for make, label, start, end, given in work]
    return spans


@pytest.fixture
def stored(tmp_path, cli):
    spans = release("v1", 0) + release("v2", 1, replans=True) + release("v3", 2)
    cli("import", write_otlp(tmp_path / "releases.json", spans))


def gate_file(text):
    Path("tasks.toml").write_text(text)
    return "tasks.toml"


@pytest.mark.slow
def test_compare_names_the_slice_that_moved_and_the_one_that_did_not(stored, cli):
    result = cli.json("compare", "v1", "v2")
    assert {each["slice"]: each["status"] for each in result["slices"]} == {"search": "same", ODD_SLICE: "worse"}
    assert "latency rose 27% on average (p95 410 ms to 600 ms)" in result["summary"]
    assert "\x1b" not in cli("compare", "v1", "v2").out
    repaired = cli.json("compare", "v2", "v3")
    assert {each["slice"]: each["status"] for each in repaired["slices"]} == {"search": "same", ODD_SLICE: "better"}
    assert repaired["regression"] is False


def test_time_windows_are_compared_like_releases(stored, cli):
    windows = "..2026-09-21T15:00", "2026-09-21T15:00..2026-09-21T16:00"
    report = cli.json("diagnose", *windows, "--tz", "UTC")
    assert (report["root_cause"], report["comparison"]["new"]["runs"], report["zone"]) == ("retry_policy", 12, "UTC")


@pytest.mark.slow
def test_an_environment_that_one_side_lacks_is_not_compared(tmp_path, cli):
    spans = release("v1", 0, environment="prod") + release("v2", 1, environment="prod")
    cli("import", write_otlp(tmp_path / "all.json", spans + release("v2", 2, replans=True, environment="test")))
    result = cli.json("compare", "v1", "v2")
    assert (result["environment"], result["regression"], result["new"]["runs"]) == ("prod", False, 12)
    assert "v1" in cli.error("compare", "v1", "v2", "--environment", "test")


def test_parallel_calls_that_now_run_in_turn_are_not_a_slower_tool(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "all.json", release("v1", 0) + release("v2", 1, serial=True)))
    report = cli.json("diagnose", "v1", "v2")
    assert (report["conclusion"], report["affected_slices"]) == ("inconclusive", ["search"])


def test_a_single_run_proves_nothing(stored, cli):
    assert cli.json("diagnose", "v1", "v3", "--scenario", "s1")["conclusion"] == "inconclusive"


def test_a_changed_component_is_blamed_for_what_the_model_now_does(tmp_path, cli):
    spans = []
    for version, calls in (("1", 2), ("2", 4)):
        for number in range(8):
            resource = {"service.version": version, "spanbook.version.planner": version}
            common = {"trace": hex_id(f"{version} {number}", 16), "resource": resource}
            spans += [root(0, calls * 100, scenario=str(number), **common)]
            spans += [chat(f"c{each}", each * 100, each * 100 + 100, **common) for each in range(calls)]
    cli("import", write_otlp(tmp_path / "all.json", spans))
    assert cli.json("diagnose", "1", "2")["root_cause"] == "planner"


@pytest.mark.slow
def test_reports_are_written_once_and_are_linked_with_their_tasks(stored, cli):
    report = cli.json("diagnose", "v1", "v2", "--out", "out")
    assert json.loads(Path("out/report.json").read_text()) == report
    markdown, tasks = Path("out/report.md").read_text(), Path("out/tasks.toml").read_text()
    assert markdown == cli("diagnose", "v1", "v2", "--markdown").out
    assert r'pay\|ments \<b\>"x"' in markdown
    assert all(task["id"] in markdown for task in report["tasks"])
    assert report["id"] in tasks and report["supporting_runs"][0] in tasks

    assert "--force" in cli.error("diagnose", "v1", "v3", "--out", "out")
    assert Path("out/report.md").read_text() == markdown
    cli("diagnose", "v1", "v3", "--out", "out", "--force")
    assert not Path("out/tasks.toml").exists()


@pytest.mark.slow
def test_the_published_schema_is_current_and_refuses_a_confirmation_without_evidence(stored, cli):
    schema = json.loads(SCHEMA_FILE.read_text())
    assert schema == diagnosis_schema(), "run: spanbook diagnose --schema > docs/diagnosis.schema.json"
    likely = cli.json("diagnose", "v1", "v2")
    executed = [each | {"kind": "executed"} for each in likely["ablations"]]
    confirmed = likely | {"conclusion": "confirmed", "ablations": executed}
    validator = jsonschema.Draft202012Validator(schema)
    for sound in (likely, confirmed, cli.json("diagnose", "v1", "v3")):
        validator.validate(sound)
    for lacking in ({"counter_runs": []}, {"supporting_runs": []}, {"ablations": likely["ablations"]}):
        assert not validator.is_valid(confirmed | lacking)


@pytest.mark.slow
def test_the_gate_fails_on_the_bad_release_and_passes_on_the_fixed_one(stored, cli):
    cli("diagnose", "v1", "v2", "--out", "out")
    failed = cli.json("gate", "out/tasks.toml", "--release", "v2", "--junit", "ci/gate.xml", code=1)
    assert {"latency_p95_ms", "calls_between_attempts"} <= {each["task"]["metric"] for each in failed["checks"]}
    assert len(ElementTree.parse("ci/gate.xml").findall(".//failure")) == len(failed["checks"])
    assert cli.json("gate", "out/tasks.toml")["release"] == "v3"


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    "objective, status",
    [
        ('metric = "success_rate"\nmin = 1\nmin_runs = 12', "pass"),
        ('metric = "success_rate"\nmin = 1', "insufficient"),
        ('metric = "latency_p95_ms"\nmax = 410\nmin_runs = 5', "pass"),
        ('metric = "latency_p95_ms"\nmax = 409\nmin_runs = 5', "fail"),
        ('metric = "latency_p99_ms"\nmax = 9000\nmin_runs = 5', "insufficient"),
        ('metric = "cost_per_success_usd"\nmax = 0.00005\nmin_runs = 5', "fail"),
        ('metric = "broken_traces"\nmax = 0\nmin_runs = 5', "pass"),
        ('metric = "broken_traces"\nmax = 0\nmin_runs = 1\nslice = "absent"', "insufficient"),
        ('metric = "calls_between_attempts"\nmax = 0\nmin_runs = 1\nslice = "search"', "insufficient"),
    ],
)
def test_objectives(stored, cli, objective, status):
    result = cli.json("gate", gate_file(f"[[objective]]\n{objective}"), code=int(status != "pass"))
    assert [check["status"] for check in result["checks"]] == [status]


def test_an_empty_store_and_a_broken_trace_do_not_pass(tmp_path, cli):
    tasks = gate_file('[[objective]]\nmetric = "broken_traces"\nmax = 0\nmin_runs = 1')
    assert cli.json("gate", tasks, code=1)["checks"][0]["status"] == "insufficient"
    cli("import", write_otlp(tmp_path / "broken.json", [root(), span("lost", "tool", 0, 1, "absent")]))
    assert cli.json("gate", tasks, code=1)["checks"][0]["status"] == "fail"


@pytest.mark.parametrize(
    "text, named",
    [
        ("", "nothing to check"),
        ("[[tasks]]", "tasks"),
        ('[[task]]\nmetric = "speed"\nmax = 1', "speed"),
        ('[[task]]\nmetric = "success_rate"', "`max` or a `min`"),
        ('[[task]]\nmetric = "success_rate"\nmin = 95', "0.95"),
        ('[[task]]\nmetric = "latency_p95_ms"\nmax = nan', "finite"),
        ('[[task]]\nmetric = "latency_p95_ms"\nmax = 1\nslise = "a"', "slise"),
    ],
)
def test_a_wrong_task_file_is_refused_by_name(cli, text, named):
    assert named in cli.error("gate", gate_file(text))


def test_an_unknown_release_lists_those_there_are(stored, cli):
    assert "v3, v2, v1" in cli.error("diagnose", "v1", "v9")


@pytest.mark.parametrize(
    "arguments, named",
    [
        (["2026-01-01..", "2026-09-21T15:00.."], "share 24 runs"),
        (["v1", "2026-01-01.."], "share 12 runs"),
        (["2026-09-22..2026-09-20", "v2"], "ends before it starts"),
        (["v1", "v2", "--release", "v3"], "--release"),
        (["v1", "v2", "--slice", "absent"], "filters"),
        (["..2020-01-01", "v2"], "no run started in"),
        (["v1", "v2", "--rerun", " "], "--rerun"),
    ],
)
def test_sides_that_cannot_be_compared_are_refused_with_the_reason(stored, cli, arguments, named):
    assert named in cli.error("diagnose", *arguments, "--tz", "UTC")


def test_junit_stays_xml_and_tells_its_cases_apart(stored, cli):
    objective = '[[objective]]\nmetric = "latency_p95_ms"\nmax = 1\nslice = "<a>&\\u0001"\n'
    cli("gate", gate_file(objective * 3), "--junit", "gate.xml", code=1)
    assert len({case.get("name") for case in ElementTree.parse("gate.xml").iter("testcase")}) == 3


def test_a_task_never_passes_on_runs_that_the_gate_was_not_asked_about(stored, cli):
    tasks = gate_file('[[task]]\nmetric = "latency_p95_ms"\nmax = 500\nmin_runs = 5\nwhere = { release = "v1" }')
    [check] = cli.json("gate", tasks, "--release", "v2", code=1)["checks"]
    assert (check["status"], "release=v1" in check["detail"]) == ("insufficient", True)
    assert cli.json("gate", tasks, "--release", "v1")["ok"]


def test_a_diagnosis_that_fails_leaves_no_folder(stored, tmp_path, cli):
    assert "v9" in cli.error("diagnose", "v1", "v9", "--out", "reports/first")
    assert not (tmp_path / "reports").exists()


def test_the_gate_says_why_it_has_too_little(stored, cli):
    tasks = gate_file('[[task]]\nmetric = "latency_p99_ms"\nmax = 500\nmin_runs = 5\nslice = "search"')
    assert "needs 100 runs" in cli.json("gate", tasks, code=1)["checks"][0]["detail"]
    assert "release=v9" in cli.json("gate", tasks, "--release", "v9", code=1)["checks"][0]["detail"]


def rerun(source):
    Path("scenarios.py").write_text(source)
    return shlex.join([sys.executable, "scenarios.py"])


@pytest.mark.slow
def test_a_rerun_that_records_nothing_is_an_error(stored, cli):
    assert "left no matching run" in cli("diagnose", "v1", "v2", "--rerun", "exit 3", code=2).err


@pytest.mark.slow
def test_a_rerun_that_hangs_is_stopped_with_all_that_it_started(stored, cli):
    os.mkfifo("alive")
    reader = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    hanging = "sleep 600 > alive & wait"
    assert "did not finish" in cli("diagnose", "v1", "v2", "--rerun", hanging, "--rerun-timeout", "300ms", code=2).err
    os.set_blocking(reader, True)
    # It ends only once no process holds the other end.
    assert os.read(reader, 1) == b""
    os.close(reader)


_PROGRAM = """
import sys, spanbook
from spanbook.testing import FakeClock
release, clock = (sys.argv[1:] or ["new"])[0], FakeClock()
spanbook.init(release=release, clock=clock)
print("the program's own output")
for number in range(12):
    with spanbook.run("agent", slice="hard" if number < 8 else "easy", scenario=str(number)) as run:
        with spanbook.tool("work"):
            clock.advance(1)
        broken = release == "new" and number < 8 and not spanbook.pinned({cause!r})
        run.finish("done", verdict="fail" if broken else "pass")
"""


@pytest.mark.slow
@pytest.mark.parametrize("cause, conclusion", [("prompt", "confirmed"), ("something else", "inconclusive")])
def test_executed_ablations_explain_a_fall_in_success_and_stay_out_of_the_store(cli, cause, conclusion):
    command = rerun(_PROGRAM.format(cause=cause))
    for name in ("base", "new"):
        subprocess.run(f"{command} {name}", shell=True, check=True)
    report = cli.json("diagnose", "base", "new", "--rerun", command)
    assert (report["conclusion"], report["root_cause"]) == (conclusion, cause if conclusion == "confirmed" else None)
    assert [each["runs"] for each in report["ablations"] if each["kind"] == "executed"] == [12] * 7
    assert cli.json("runs")["total"] == 24


_IMPORTER = """
import spanbook.interfaces.cli.main
spanbook.interfaces.cli.main.main(["import", "model.json" if spanbook.pinned("model") else "other.json"])
"""


@pytest.mark.slow
def test_a_rerun_that_is_quick_because_it_breaks_clears_nothing(stored, tmp_path, cli):
    broken = [each for each in release("v2", 3) if each.kind != "tool"]
    for each in broken:
        if each.parent_id is None:
            each.end_ns, each.status = each.start_ns + 150 * 10**6, "error"
        else:
            each.attributes["gen_ai.usage.input_tokens"] = 1
    files = {"model": broken, "other": release("v2", 3, replans=True)}
    for name, spans in files.items():
        write_otlp(tmp_path / f"{name}.json", spans)
    command = rerun(_IMPORTER)
    report = cli.json("diagnose", "v1", "v2", "--rerun", command)
    assert (report["conclusion"], report["root_cause"]) == ("inconclusive", None)


@pytest.mark.slow
def test_pinned_runs_that_reach_the_store_stay_out_of_the_metrics(stored, tmp_path, cli):
    pinned = release("v2", 3)
    for each in pinned:
        each.trace_id, each.resource = hex_id(each.trace_id, 16), each.resource | {"spanbook.pin": "model"}
    cli("import", write_otlp(tmp_path / "pinned.json", pinned))
    assert cli.total("--release", "v2")["runs"] == cli.json("compare", "v1", "v2")["new"]["runs"] == 12
    assert cli.total("--release", "v2", "--by", "model")["llm_calls"] == 15


@pytest.mark.slow
def test_a_slice_with_a_handful_of_runs_is_not_called_the_same(tmp_path, cli):
    few = {hex_id(f"new {number} None", 16) for number in range(2, 6)}
    spans = [each for each in release("base", 0) + release("new", 1) if each.trace_id not in few]
    cli("import", write_otlp(tmp_path / "in.json", spans))
    slices = cli.json("compare", "base", "new")["slices"]
    assert sorted((each["new"]["runs"], each["status"]) for each in slices) == [(2, "not_comparable"), (6, "same")]
    assert "fewer than 5 finished runs in search" in cli("compare", "base", "new").out
