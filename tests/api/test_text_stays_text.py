"""Terminal escapes, markup and formulas in anything recorded stay text, in every command and export."""

import csv
import io
import json
import re
import sys
from pathlib import Path

import pytest
from support.agent_logs import Claude
from support.asking import release
from support.spans import T0, TRACE, chat, hex_id, retry, root, span, tool, write_otlp

from spanbook.features.releases.cards import CONDITIONS, IDENTITY
from spanbook.interfaces.cli.main import build_parser, main
from spanbook.model.records import Log
from spanbook.otlp.encode import as_json, logs_request

ODD = "=1+1,@odd\x1b]0;t\x07\x9b2J\u202e\x7f\x08\r\nFORGED <img> [red]x[/] |"
FILE = ODD.replace("/", "")
ACTIVE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]|^FORGED", re.MULTILINE)
SESSION = "11111111-2222-4333-8444-555555555555"
OLD, NEW = f"{ODD} 1", f"{ODD} 2"

# Each must show the text, and is run with and without --json.
SHOWING = [
    *(["digest", run] for run in (TRACE, SESSION)),
    *(["show", run] for run in (TRACE, SESSION)),
    *(["show", TRACE, "--span", hex_id(label)] for label in ("root", "ask", "try 1")),
    *(["replay", run] for run in (TRACE, SESSION)),
    *(["stats", "--by", by] for by in ("release,slice", "model", "tool", "app.odd")),
    *([name] for name in ("runs", "sessions", "logs")),
    *([name, OLD, NEW] for name in ("compare", "diagnose")),
    ["usage", "--by", "model,project,agent,session"],
    ["span", TRACE, hex_id("root")],
    ["waterfall", TRACE],
    ["overview"],
    ["triage"],
    ["incidents", "--until", "2026-09"],
    ["waste"],
    *(["transcript", run, "--all"] for run in (TRACE, SESSION)),
    ["diff", TRACE, SESSION],
    ["gate", "tasks.toml", "--junit", "out/junit.xml"],
    ["alerts", "tasks.toml"],
    ["cards", "a.json", "b.json"],
    ["score", TRACE, ODD, ODD],
    ["evaluate", "echoing.py", "--again"],
    ["evaluators"],
    ["sql", f'SELECT name AS "{ODD}", attributes FROM spans'],
    ["reprice", "--check"],
    ["import", "in"],
    ["dataset", "show", "odd"],
    ["dataset", "show", "odd", "--case", ODD],
    ["experiment", "odd", "--task", "builtins:int", "--release", ODD, "--restart"],
    ["experiments"],
    ["skill", FILE],
]
OTHERS = [
    *(["export", "--format", each] for each in ("jsonl", "otlp-json", "perfetto")),
    ["diagnose", OLD, NEW, "--markdown", "--out", "out"],
    *(["check", *options] for options in ([], ["--json"])),
    *(["audit", *options] for options in ([], ["--json"])),
    ["dataset", "add", "odd", TRACE],
    ["dataset", "edit", "odd", "absent " + ODD, "--expected", ODD],
    ["dataset", "export", "odd"],
    ["keys", "create", ODD, "--role", ODD],
    ["keys", "revoke", ODD],
    ["doctor"],
    ["prompts"],
    ["fields"],
    ["migrate"],
    ["reanalyze"],
    ["digest", ODD],
    ["runs", ODD],
    ["compare", "absent", NEW],
    ["run", "--", ODD],
    ["prune", "--dry-run", "--detail", "1d"],
    ["forget", "--session", ODD],
]
# These print no recorded text, or only through a protocol that has tests of its own.
ELSEWHERE = {"demo", "statusline", "serve", "worker", "mcp", "copy", "backup"}


def runs_with_a_failing_tool():
    """A run a minute, the day before the others. In the last half hour its tool fails."""
    spans = []
    for minute in range(200):
        at, trace = (minute - 1440) * 60_000, hex_id(f"minute {minute}", 16)
        failure = {"status": "error", "error_type": ODD} if minute >= 170 else {}
        spans += [root(at, at + 9, trace=trace), tool("look", at, at + 5, trace=trace, name=ODD, tool=ODD, **failure)]
    return spans


@pytest.fixture
def stored(tmp_path, cli):
    resource = {"service.name": ODD, "service.version": ODD, "deployment.environment.name": ODD}
    failing = {"name": ODD, "tool": ODD, "status": "error", "message": ODD, "error_type": ODD, "arguments": ODD}
    spans = [
        root(name=ODD, slice=ODD, scenario=ODD, session=ODD, request=ODD, **{"app.odd": ODD, f"app.{ODD}": ODD}),
        span("guard", "guard", 0, 1, name=ODD, decision=ODD, reason=ODD),
        span("approval", "approval", 1, 2, name=ODD, decision=ODD),
        chat("ask", 2, 9, name=ODD, model=ODD, provider=ODD, system=ODD, events=(retry(3, cause=ODD),)),
        *(tool(f"try {n}", 10 * n, 10 * n + 5, result=ODD, **failing) for n in range(1, 5)),
        tool("orphan", 90, 80, "absent", name=ODD),
    ]
    for each in spans:
        each.resource, each.scope = resource, ODD
    folder = tmp_path / "in"
    folder.mkdir()
    log = Log(time_ns=T0, level="WARN", event=ODD, trace_id=TRACE, attributes={ODD: ODD}, body=ODD)
    (folder / "logs.json").write_bytes(as_json(logs_request([log])))
    path = write_otlp(folder / f"{FILE}.json", spans + release(OLD, 1, 200, ODD) + release(NEW, 2, 500, ODD))
    path.write_bytes(path.read_bytes() + b"{broken\n")
    write_otlp(folder / "outage.json", runs_with_a_failing_tool())
    session = Claude(folder, session=SESSION, cwd=f"/home/{FILE}")
    session.ask(ODD)
    for _ in range(3):
        session.tool("Bash", ODD, failed=True, command=ODD)
    session.tool("Edit", file_path=ODD)
    session.answer({"type": "text", "text": ODD}, model=ODD)
    cli("import", "in", "--record", "--keep", "app.*")

    Path("echoing.py").write_text(f"def says(run): return {ODD!r}\ndef raises(run): raise ValueError({ODD!r})")
    quoted = json.dumps(ODD)
    Path("cases.jsonl").write_text(json.dumps({"id": ODD, "input": ODD, "expected": [ODD], ODD: ODD}))
    cli("dataset", "import", "odd", "cases.jsonl")
    Path("tasks.toml").write_text(f'[[task]]\nid = {quoted}\nslice = {quoted}\nmetric = "success_rate"\nmin = 1\n')
    card = dict.fromkeys((*IDENTITY, *CONDITIONS, "source"), ODD) | {"score": 1}
    Path("a.json").write_text(json.dumps(card))
    Path("b.json").write_text(json.dumps(card | {"model": OLD}))


@pytest.mark.slow
@pytest.mark.parametrize("where", ["terminal", "pipe"])
def test_no_command_lets_recorded_text_act(stored, capfd, monkeypatch, where):
    # Without our own colours, any escape at all is a fault.
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: where == "terminal")
    faults = []
    for command in (*SHOWING, *([*each, "--json"] for each in SHOWING), *OTHERS):
        main(command)
        out, err = capfd.readouterr()
        if found := ACTIVE.search(out + err):
            faults.append((command, found[0]))
        if command not in OTHERS and "@odd" not in out + err and command[0] != "cards":
            faults.append((command, "shows nothing odd", err))
    for name in ("report.md", "report.json", "tasks.toml", "junit.xml"):
        if found := ACTIVE.search(Path("out", name).read_bytes().decode()):
            faults.append((name, found[0]))
    assert not faults, "\n".join(map(repr, faults))
    assert not re.search(r"(?<!\\)(<img|\[red)", Path("out/report.md").read_text())


@pytest.mark.parametrize("command", ["usage --by model,project,agent,session --csv", "dataset export odd --format csv"])
def test_no_cell_of_a_spreadsheet_is_a_formula(stored, cli, command):
    text = cli(*command.split()).out
    assert "@odd" in text and not ACTIVE.search(text.replace("\r\n", "\n"))
    cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
    assert [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))] == []


def test_every_command_is_swept():
    commands = set(re.findall(r"^    (\w+)\s", build_parser().format_help(), re.MULTILINE))
    assert commands - ELSEWHERE == {command[0] for command in (*SHOWING, *OTHERS)}
