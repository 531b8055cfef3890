"""Files as they are really written give the clean file's result, or an error that names the cause."""

import gzip
import json

import pytest
from google.protobuf.json_format import MessageToJson
from support.cli import codes
from support.spans import healthy_run, otlp_json, root, span, tool, write_otlp

from spanbook.ingest.files import json_values, reader
from spanbook.otlp.encode import traces_request

REQUEST = otlp_json(healthy_run())
LINES = "".join(json.dumps(otlp_json([each])) + "\n" for each in healthy_run())
PROTOBUF = traces_request(healthy_run()).SerializeToString()


def framed(data):
    return len(data).to_bytes(4) + data


FORMS = {
    "one request": json.dumps(REQUEST).encode(),
    "indented": json.dumps(REQUEST, indent=2).encode(),
    "indented one after another": "\n".join(json.dumps(otlp_json([each]), indent=1) for each in healthy_run()).encode(),
    "one per line": LINES.encode(),
    "another key first": json.dumps({"note": 1, **REQUEST}).encode(),
    "array of requests": json.dumps([otlp_json([each]) for each in healthy_run()], indent=1).encode(),
    "tempo's download": json.dumps(REQUEST).replace("resourceSpans", "batches").encode(),
    "older names": json.dumps(REQUEST).replace('"scope', '"instrumentationLibrary').encode(),
    "tempo's api": json.dumps({"trace": REQUEST, "metrics": {}}).encode(),
    "jaeger's api": json.dumps({"result": REQUEST}).encode(),
    "byte order mark": LINES.encode("utf-8-sig"),
    "utf-16": LINES.replace("\n", "\r\n").encode("utf-16"),
    "crlf": LINES.replace("\n", "\r\n").encode(),
    "blank lines": ("\n \n" + LINES.replace("\n", "\n\n")).encode(),
    "no last newline": LINES.rstrip().encode(),
    "torn last line": (LINES + LINES[:90]).encode(),
    "torn first line": (LINES[:90] + "\n" + LINES).encode(),
    "nul padding": (LINES + "\0" * 500).encode(),
    "upper-case ids": LINES.replace("ab" * 16, "AB" * 16).encode(),
    "protobuf's own json": MessageToJson(traces_request(healthy_run())).encode(),
    "gzip": gzip.compress(LINES.encode()),
    "protobuf": PROTOBUF,
    "gzipped protobuf": gzip.compress(PROTOBUF),
    "length-prefixed protobuf": b"".join(framed(traces_request([each]).SerializeToString()) for each in healthy_run()),
}


@pytest.mark.mostly_slow
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_digest(tmp_path, cli, form):
    (tmp_path / "data").write_bytes(FORMS[form])
    cli("import", "data")
    digest = cli.json("digest")
    assert (digest["run"], digest["spans"], digest["cost"]["usd"], digest["findings"]) == ("ab" * 16, 5, 0.000112, [])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\r\n", "empty"),
        (b"time,name\n1,a\n", "neither JSON nor OTLP"),
        (b'{"hello": "world"}\n', "neither OTLP nor spans"),
        (b'{"resourceSpans": []}', "no spans"),
        (b'{"resourceSpans": 5}', "resourceSpans"),
        (FORMS["indented"][:900], "cut short"),
        (PROTOBUF[:-9], "not a whole OTLP protobuf"),
        (gzip.compress(PROTOBUF)[:-30], "gzip"),
        (b'{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("command", ["import", "digest", "check"])
def test_a_file_with_nothing_usable_is_an_error_that_names_the_cause(tmp_path, cli, command, data, cause):
    (tmp_path / "data").write_bytes(data)
    assert cause in cli.error(command, "data")


def test_a_request_over_the_limit_is_refused(tmp_path, cli, monkeypatch):
    for module in (reader, json_values):
        monkeypatch.setattr(module, "MAX_REQUEST_BYTES", 100)
    for form in ("one request", "indented", "protobuf"):
        (tmp_path / "data").write_bytes(FORMS[form])
        assert "over the limit" in cli.error("import", "data")


def test_a_bad_line_is_reported_with_its_place_and_loses_no_other(tmp_path, cli):
    lines = LINES.splitlines()
    (tmp_path / "data").write_text("\n".join([lines[0], "", "oops", *lines[1:]]))
    outcome = cli("import", "data", "--json")
    assert "data, line 3: it is not valid JSON" in outcome.err
    assert (json.loads(outcome.out)["spans"], json.loads(outcome.out)["rejected"]) == (5, 1)


def test_a_bad_span_marks_its_run_until_a_mended_file_is_imported(tmp_path, cli):
    request = otlp_json(healthy_run())
    request["resourceSpans"][0]["scopeSpans"][0]["spans"][2]["startTimeUnixNano"] = "yesterday"
    (tmp_path / "data").write_text(json.dumps(request))
    assert "line 1, span 3" in cli("import", "data").err
    assert (cli.json("digest")["spans"], codes(cli.json("digest"))) == (4, ["unreadable_source"])
    cli("check", code=1)

    cli("import", write_otlp(tmp_path / "mended", healthy_run()))
    assert codes(cli.json("digest")) == []


def test_nul_and_lone_surrogates_become_the_replacement_character(tmp_path, cli):
    odd = "a\x00b\ud800c"
    request = json.dumps(otlp_json([root(), tool("ODD", 0, 1, tool="ODD", **{"x.ODD": "ODD"}), tool("last", 1, 2)]))
    (tmp_path / "data").write_text(request.replace("ODD", json.dumps(odd)[1:-1]))
    cli("import", "data")
    assert [node["name"] for node in cli.json("show")["spans"]] == ["root", "a\ufffdb\ufffdc", "last"]
    shown = cli.json("show", "--span", cli.json("show")["spans"][1]["span"])
    assert shown["attributes"]["gen_ai.tool.name"] == "a\ufffdb\ufffdc"
    assert "x.a\ufffdb\ufffdc" in json.dumps(shown, ensure_ascii=False)


def test_a_folder_may_hold_other_files(tmp_path, cli):
    folder = tmp_path / "captures"
    (folder / "deep").mkdir(parents=True)
    for name, data in {"README": b"Notes {draft}", "truth.json": b'{"runs": 1}', "empty": b""}.items():
        (folder / name).write_bytes(data)
    assert "3 skipped" in cli.error("import", folder)
    (folder / "deep" / "traces").write_bytes(PROTOBUF)
    result = cli.json("import", folder)
    assert (result["files"], result["skipped"], result["runs"]) == (1, 3, 1)


def test_linked_folders_are_read_once_and_a_link_back_up_is_not_followed(tmp_path, cli):
    for name in ("captures", "disk"):
        (tmp_path / name).mkdir()
    (tmp_path / "disk/traces").write_bytes(PROTOBUF)
    write_otlp(tmp_path / "beside", healthy_run("cd" * 16))
    for link, target in {
        "captures/a": "disk",
        "captures/b": "disk",
        "captures/up": "",
        "disk/back": "captures",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    result = cli.json("import", "captures")
    assert (result["files"], result["spans"]) == (1, 5)


def test_a_damaged_file_fails_the_import_but_loses_no_other(tmp_path, cli):
    (tmp_path / "good").write_bytes(PROTOBUF)
    (tmp_path / "bad").write_bytes(PROTOBUF[:-9])
    assert "cannot import bad" in cli("import", "bad", "good", code=2).err
    assert cli.total()["runs"] == 1
    assert "no such file" in cli.error("import", "absent")


def test_dropped_attributes_mark_the_run_as_incomplete(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "data", [root(dropped=3)]))
    assert cli.rows("SELECT complete, dropped FROM runs") == [[False, 3]]


@pytest.mark.slow
def test_ten_thousand_spans_and_a_depth_of_1500_work_in_every_view(tmp_path, cli):
    chain = [span(f"s{n}", "step", 0, 1000, f"s{n - 1}" if n else "root") for n in range(1500)]
    leaves = [tool(f"t{n}", n / 10, n / 10 + 0.1, "s1499") for n in range(8499)]
    leaves[0].attributes["gen_ai.tool.call.result"] = "data:image/png;base64," + "iVBORw0K" * 625_000
    cli("import", write_otlp(tmp_path / "data", [root(), *chain, *leaves]), "--record")
    assert "iVBORw0K" not in cli("show", "--json").out
    assert "iVBORw0K" in cli("show", "--span", leaves[0].span_id).out
    assert cli.json("digest")["spans"] == len(cli.json("show")["spans"]) == 10_000
    assert len(cli("digest").out.splitlines()) < 24
    assert "[1501] t8498" in cli("show").out
    assert len(json.loads(cli("export", "--format", "perfetto").out)["traceEvents"]) == 10_001


def test_tool_requests_are_read_from_messages_before_they_are_dropped(tmp_path, cli):
    def call(label, start, prompt, answer):
        messages = {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": json.dumps(answer)}
        return span(label, "llm", start, start + 1, **messages)

    asks = {"role": "assistant", "parts": [{"type": "tool_call", "id": id, "name": id * 2} for id in "ab"]}
    answer = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a"}]}
    digest = cli.json(
        "digest", write_otlp(tmp_path / "data", [root(), call("1", 0, [], [asks]), call("2", 2, [asks, answer], [])])
    )
    assert digest["orphan_tool_calls"] == 1
    assert "never got a result: bb" in digest["findings"][0]["fact"]
