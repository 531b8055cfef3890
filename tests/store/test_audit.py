"""The audit trail has each decision, deletion and read once, and shows tampering."""

import json

import duckdb
import pytest
from support.leaks import PROMPT
from support.spans import TRACE, healthy_run, span, tool, write_otlp

import spanbook
from spanbook.features.retention import auditing


def events(cli, *arguments):
    return [(each["event"], each["decision"]) for each in reversed(cli.json("audit", *arguments)["latest"])]


@pytest.fixture
def decided(tmp_path, cli):
    judges = [span(f"guard {n}", "guard", n, n + 1, decision="allow", reason="a-private-reason") for n in range(3)]
    judges += [span("asked", "approval", 5, 9, decision="deny"), span("only a wait", "approval", 5, 9)]
    path = write_otlp(tmp_path / "in.json", [*healthy_run(), *judges])
    cli("import", path)
    return path


@pytest.mark.slow
def test_decisions_are_there_once_and_outlive_their_run(decided, tmp_path, cli):
    expected = [("guard", "allow")] * 3 + [("approval", "deny")]
    cli("import", decided)
    cli("import", write_otlp(tmp_path / "late.json", [tool("late", 0, 1)]))
    assert events(cli) == expected
    cli("prune", "--detail", "1d")
    cli("forget", TRACE)
    assert events(cli) == [*expected, ("prune_detail", None), ("forget", None)]
    assert events(cli, TRACE) == [*expected, ("forget", None)]
    stored = str(cli.rows("SELECT * FROM audit"))
    assert not [each for each in (TRACE, "a-private-reason", "asked") if each in stored]


def test_reading_content_is_recorded_and_reading_a_summary_is_not(cli):
    spanbook.init("s", record=True)
    with spanbook.run("r"), spanbook.tool("t") as call:
        call.result(PROMPT)
    cli("show")
    assert events(cli) == []
    assert PROMPT in cli("show", "--span", call.context.span_id).out
    assert events(cli, "last") == [("read", None)]


def rewrite(home, query):
    [path] = home.glob("segments/*.audit.parquet")
    connection = duckdb.connect()
    connection.execute("CREATE TABLE audit AS SELECT * FROM read_parquet(?)", [str(path)])
    connection.execute(f"{query}; COPY audit TO '{path}' (FORMAT parquet)")


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("UPDATE audit SET decision = 'approve' WHERE number = 4", "entry 4 does not match its hash"),
        ("DELETE FROM audit WHERE number = 2", "entry 3 follows entry 1"),
        ("DELETE FROM audit WHERE number = 1", "entry 2 follows entry 0"),
        ("DELETE FROM audit WHERE number = 4", "ends at entry 3"),
        ("INSERT INTO audit SELECT * FROM audit WHERE number = 2", "entry 2 follows entry 2"),
    ],
)
def test_tampering_shows(decided, home, cli, monkeypatch, query, problem):
    monkeypatch.setattr(auditing, "_ENTRIES_AT_ONCE", 2)
    assert "Verified up to entry 4" in cli("audit").out
    rewrite(home, query)
    assert problem in cli("audit", code=1).out


def test_an_earlier_head_shows_a_trail_that_was_cut_together_with_the_manifest(decided, home, cli):
    head = cli.json("audit")["head"]
    [[third]] = cli.rows("SELECT hash FROM audit WHERE number = 3")
    assert cli.json("audit", "--head", third)["ok"]
    rewrite(home, "DELETE FROM audit WHERE number = 4")
    manifest = json.loads((home / "manifest.json").read_text())
    manifest["audit"] |= {"length": 3, "head": third}
    (home / "manifest.json").write_text(json.dumps(manifest))
    assert "no entry has the given head" in cli("audit", "--head", head, code=1).out


def test_pruning_the_trail_keeps_it_verifiable_and_is_itself_recorded(decided, cli):
    assert cli.json("prune", "--audit", "1h")["audit_entries"] == 0
    assert cli.json("prune", "--audit", "0s")["audit_entries"] == 4
    result = cli.json("audit")
    assert (result["ok"], result["pruned"], events(cli)) == (True, 4, [("prune_audit", None)])
