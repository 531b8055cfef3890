"""Other tools' exports give the run that they describe, in each shape that the tool writes."""

import copy
import csv
import io
import json
import random
import zipfile

import duckdb
import pytest
from support import exports
from support.cli import codes
from support.exports import ANSWER, FILES, PRIVATE, QUESTION, TRACE, lines, write

from spanbook.ingest.files.reader import FileReport, read_file

FIGURES = "SELECT llm_calls, tool_calls, tool_errors, uncached_input, cache_read, output, cost_nanos FROM runs"
TRUTH = [[2, 1, 1, 400, 1600, 20, 352_000]]


@pytest.fixture
def load(tmp_path, cli):
    return lambda content, *options: cli.json("import", *options, write(tmp_path / "export", content))


@pytest.mark.mostly_slow
@pytest.mark.parametrize("name", FILES)
def test_an_export_is_counted_once_and_its_text_is_kept_only_when_asked(load, cli, name):
    assert load(FILES[name])["rejected"] == 0
    stored = [cli.rows(f"SELECT * FROM {table}") for table in ("runs", "spans", "logs", "scores")]
    assert PRIVATE not in json.dumps(stored)
    load(FILES[name], "--record")
    assert cli.rows(FIGURES) == TRUTH
    assert cli.rows("SELECT count(*) FROM spans") == [[len(stored[1])]]
    assert set(codes(cli.json("digest"))) == {"tool_failure"}
    said = cli.json("transcript", "last")["messages"]
    assert (said[0]["text"], said[-1]["text"]) == (QUESTION, ANSWER)
    assert [each["failed"] for each in said if each["role"] == "tool"] == [True]


def test_a_parquet_file_is_read_if_its_rows_are_an_export(tmp_path, cli):
    rows = write(tmp_path / "rows.jsonl", FILES["phoenix.jsonl"])
    duckdb.read_json(str(rows)).write_parquet(str(tmp_path / "spans [1].parquet"))
    duckdb.sql("SELECT 1 AS price").write_parquet(str(tmp_path / "other.parquet"))
    cli("import", "spans [1].parquet")
    assert cli.rows(FIGURES) == TRUTH
    assert "a Parquet file" in cli.error("import", "other.parquet")


def test_exports_of_one_trace_from_several_tools_are_one_run(load, cli):
    for name in ("jaeger.json", "zipkin.json", "mlflow.json"):
        load(FILES[name])
    assert cli.rows("SELECT run, llm_calls FROM runs") == [[TRACE, 2]]


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("langfuse-download.json", [["helpful", 0.5, None], ["tone", None, "curt"]]),
        ("mlflow.json", [["helpful", 0.5, None]]),
    ],
)
def test_a_traces_session_and_scores_come_with_it(load, cli, name, scores):
    load(FILES[name])
    load(FILES[name])
    assert cli.rows("SELECT session FROM runs") == [["s1"]]
    assert cli.rows("SELECT name, value, label FROM scores ORDER BY name") == scores


def test_an_older_langfuse_trace_is_the_root_of_its_observations(load, cli):
    flat = [row | {"id": f"step-{row['id']}", "parentObservationId": None} for row in exports.langfuse()[1:]]
    load({"id": TRACE, "name": "shop", "observations": flat})
    assert cli.rows("SELECT name, duration_ns, llm_calls FROM runs") == [["shop", 3 * 10**9, 2]]
    assert codes(cli.json("digest")) == ["tool_failure"]


def test_a_trace_without_observations_does_not_hide_those_after_it(load, cli):
    load([{"id": "empty", "timestamp": exports.iso(0), "observations": []}, FILES["langfuse-trace.json"]])
    assert cli.rows(FIGURES) == TRUTH


def test_a_record_that_leaves_out_its_empty_fields_is_of_its_files_format(load, cli):
    load(lines({key: value for key, value in row.items() if value} for row in exports.langfuse()[::-1]))
    assert cli.rows("SELECT DISTINCT origin FROM spans") == [["langfuse"]]


@pytest.mark.slow
def test_langfuses_zeros_are_unknown_and_its_cost_is_used(load, cli):
    zeros = {"usageDetails": {}, "usage": {"input": 0, "output": 0, "unit": "TOKENS"}}
    load([row | zeros for row in exports.langfuse()])
    assert cli.rows("SELECT uncached_input, cost_nanos FROM runs") == [[None, None]]
    load([row | {"traceId": "priced", "model": "own", "costDetails": {"total": 0.25}} for row in exports.langfuse()])
    assert cli.rows("SELECT cost_nanos FROM runs WHERE run = 'priced'") == [[500_000_000]]


def test_a_langsmith_run_without_its_patch_is_open_and_a_patch_alone_is_reported(load, cli):
    halves = [*exports.langsmith_halves()]
    assert load(lines(halves[:1] + halves[2:6] + halves[7:]))["rejected"] == 1
    assert cli.rows("SELECT span_id FROM spans WHERE end_ns IS NULL") == [[exports.ROOT]]


def test_a_record_that_cannot_be_read_is_reported_and_marks_its_run(load, cli):
    rows = exports.langfuse()
    rows[3]["startTime"] = "soon"
    [problem] = load(rows)["problems"]
    assert (problem["place"], problem["reason"][:14]) == ("line 1, item 4", "its start time")
    assert "unreadable_source" in codes(cli.json("digest"))


@pytest.mark.parametrize("form", ["to_csv", "to_json"])
@pytest.mark.parametrize("tool", ["langfuse", "langsmith"])
def test_a_table_that_pandas_flattened_gives_the_same_run(load, cli, tool, form):
    table = pytest.importorskip("pandas").json_normalize(getattr(exports, tool)())
    assert load(getattr(table, form)())["rejected"] == 0
    assert cli.rows(FIGURES) == TRUTH


def test_a_zip_archive_is_to_be_unpacked(tmp_path, cli):
    with zipfile.ZipFile(tmp_path / "traces.zip", "w") as archive:
        archive.writestr("phoenix.csv", FILES["phoenix.csv"])
    assert "unpack it" in cli.error("import", tmp_path / "traces.zip")


def test_a_csv_row_that_is_cut_short_is_reported(load):
    result = load(FILES["phoenix.csv"][:-300])
    assert (result["spans"], result["rejected"]) == (3, 1)


@pytest.mark.parametrize("delimiter", ";\t")
def test_a_csv_file_that_a_spreadsheet_saved_again_gives_the_same_run(load, cli, delimiter):
    csv.writer(saved := io.StringIO(), delimiter=delimiter).writerows(csv.reader(io.StringIO(FILES["phoenix.csv"])))
    assert load(f"\ufeff{saved.getvalue()} \r\n")["rejected"] == 0
    assert cli.rows(FIGURES) == TRUTH


def test_a_table_of_something_else_is_refused_for_its_columns(tmp_path, cli):
    assert "does not name the columns" in cli.error("import", write(tmp_path / "prices.csv", "item,price\na,{}\n"))


def test_an_openai_agent_that_ran_out_of_turns_stopped_so(load, cli):
    rows = [*exports.openai_agents()]
    rows[1]["error"] = {"message": "Max turns exceeded", "data": {"max_turns": 2}}
    load(lines(rows))
    assert cli.rows("SELECT name, session, stop_reason FROM runs") == [["shop", "s1", "max_steps"]]


def test_a_total_for_the_whole_run_is_no_calls_prompt(load, cli):
    load(exports.swe_agent())
    assert cli.rows(FIGURES) == [[2, 1, 1, 2000, 0, 20, 2_000_000_000]]
    assert cli.rows("SELECT context_peak, scenario, stop_reason FROM runs") == [[None, "shop-1", "done"]]


def test_an_atif_step_has_a_time_but_its_calls_have_no_duration(load, cli):
    load(exports.atif())
    assert cli.rows("SELECT round(duration_ns / 1e9) FROM runs") == [[2]]
    assert cli.rows("SELECT DISTINCT duration_ns FROM calls") == [[None]]


def test_atif_steps_that_called_no_model_are_not_counted_and_sub_agents_are(load, cli):
    trajectory = exports.atif()
    child = exports.atif() | {"trajectory_id": "child", "agent": {"name": "helper", "model_name": "gpt-4.1"}}
    child["steps"] = [step | {"timestamp": exports.iso(60 + step["step_id"])} for step in child["steps"]]
    child = json.loads(json.dumps(child).replace("call_1", "call_2"))
    trajectory["steps"][1] |= {"llm_call_count": 0, "metrics": None}
    trajectory["steps"].insert(0, trajectory["steps"][2] | {"is_copied_context": True})
    load(trajectory | {"subagent_trajectories": [child]})
    found = cli.rows("SELECT run, session, llm_calls, tool_calls FROM runs ORDER BY run")
    assert found == [["child", "s1", 2, 1], ["s1", "s1", 1, 1]]


def test_one_atif_result_for_several_calls_leaves_the_others_unknown(load, cli):
    trajectory = exports.atif()
    step = trajectory["steps"][1]
    step["tool_calls"].append({"tool_call_id": "call_2", "function_name": "price", "arguments": {}})
    step["observation"] = {"results": [{"content": "12"}]}
    load(trajectory)
    assert cli.rows("SELECT tool_calls, tool_unknown, codes FROM runs") == [[2, 1, []]]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("name", [*(name for name in FILES if not name.endswith(".csv")), "swe"])
def test_a_field_of_any_type_gives_spans_or_a_reason(tmp_path, name):
    sound = FILES.get(name) or exports.swe_agent()
    sound = [json.loads(line) for line in sound.splitlines()] if isinstance(sound, str) else sound
    chance = random.Random(name)
    for _ in range(40):
        holder, key = chance.choice([*places(damaged := copy.deepcopy(sound))])
        holder[key] = chance.choice([None, "", "é=", -1, 1e30, 10**30, True, [], [[1]], {}, {"a": []}, [{}]])
        report = FileReport(str(write(tmp_path / name, damaged)))
        assert [*read_file(report, None, lambda _: None)] or report.why_unusable()


@pytest.mark.parametrize("junk", [{}, {"note": "saved by hand"}, {"trace_id": "t", "span_id": "s", "name": "x"}])
@pytest.mark.parametrize("wrap", [list, lambda spans: {"spans": spans}])
def test_a_list_that_opens_with_junk_is_still_an_export_and_keeps_no_text(load, cli, junk, wrap):
    assert load(wrap([junk, *exports.mlflow()["data"]["spans"]]))["rejected"] == 1
    assert PRIVATE not in json.dumps(cli.rows("SELECT * FROM spans"))
    assert cli.rows(FIGURES) == TRUTH
