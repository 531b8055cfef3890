"""The command line, the HTTP API, MCP, Python and the pages take the same parameters, with the same results."""

import argparse
import inspect
import json
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import pytest
from support.asking import EXAMPLES, HEALTHY, LOOPING, TASKS, fill
from support.cli import run_python
from support.pages import Html
from support.server import Server

import spanbook
from spanbook.book.book import Book, Tables
from spanbook.features.shared.discovery import operations, pages
from spanbook.features.shared.page import PageRequest
from spanbook.features.shared.schemas import result_type
from spanbook.features.shared.time_zones import parse_zone
from spanbook.interfaces.cli.main import build_parser, main
from spanbook.interfaces.http.openapi import describe_api
from spanbook.interfaces.mcp import tools
from spanbook.interfaces.mcp.truncation import CUT
from spanbook.questions import results
from spanbook.settings import load_settings
from spanbook.storage.store import Store

# These choose how or where a result is written, or they name a file or a program.
ONLY_FOR_COMMANDS = {
    *("help", "json", "all", "csv", "markdown", "html", "schema", "out", "force", "junit"),
    *("home", "workspace", "remote", "prices", "rerun", "rerun_timeout", "exit_code", "allow_write"),
}
ONLY_FOR_ONE_COMMAND = {
    "show": {"span"},
    "alerts": {"test"},
    "usage": {"logs"},
    "replay": {"live", "from_call", "model", "system_prompt", "allow", "no_reads"},
}
# The page that shows each operation's result.
PAGE_OF = {"overview": "/", "digest": "/runs/{run:path}"} | {
    name: f"/{name}" for name in ("runs", "sessions", "usage", "span", "diff", "compare", "diagnose")
}
GOOD = [
    *((name, parameters) for name, parameters, _ in EXAMPLES),
    ("runs", {"where": ["release=v1", "slice=pay"], "offset": 2, "limit": 2, "sort": "oldest"}),
    ("runs", {"since": "2026-09-21T23:00+08:00", "limit": 5}),
    ("usage", {"by": ["Model", "day"], "tz": "Asia/Taipei"}),
]
BAD = [
    ("runs", {"limit": 0}, "limit"),
    ("runs", {"offset": "some"}, "offset"),
    ("runs", {"sort": "costlist"}, "costlist"),
    ("runs", {"verdict": "good"}, "good"),
    ("runs", {"where": "tier"}, "NAME=VALUE"),
    ("sessions", {"since": "1d", "until": "2d"}, "swap"),
    ("overview", {"since": "soon"}, "soon"),
    ("overview", {"tz": "Mars"}, "Mars"),
    ("usage", {"by": "colour"}, "colour"),
    ("stats", {"objective": "fast"}, "fast"),
    ("logs", {"level": "loud"}, "loud"),
    ("digest", {"run": "ffff"}, "ffff"),
    ("span", {"run": LOOPING, "span": "zz"}, "zz"),
    ("diff", {"before": HEALTHY, "after": "ffff"}, "ffff"),
    ("compare", {"base": "v1", "new": "v1"}, "v1"),
    ("diagnose", {"base": "v1", "new": "v9"}, "v9"),
]


@pytest.mark.parametrize("name", operations())
def test_every_interface_takes_an_operations_parameters(name):
    kind = operations()[name]
    expected = set(kind.__struct_fields__)

    parser = build_parser(kind.words()[0])
    for word in kind.words():
        [parser] = [each.choices[word] for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    extras = ONLY_FOR_COMMANDS | ONLY_FOR_ONE_COMMAND.get(name, set())
    # Every command takes a zone, for the times that it prints.
    assert {each.dest for each in parser._actions} - extras == expected | {"tz"}

    [route] = describe_api()["paths"][f"/api/{name}"].values()
    if kind.has_body:
        assert route["requestBody"]["content"]["application/json"]["schema"]["properties"].keys() == expected
    else:
        assert {each["name"] for each in route["parameters"]} == expected

    assert (name in tools.TOOLS) != (kind.writes or kind.needs == "admin")
    assert tools.input_schema(kind)["properties"].keys() - {"part", "skip"} == expected
    assert inspect.signature(getattr(Book, name)).parameters.keys() - {"self"} == expected
    assert hasattr(Tables, name) == (kind.rows is not None)
    assert getattr(results, result_type(kind).__name__) is result_type(kind)
    if name in PAGE_OF:
        assert pages()[PAGE_OF[name]].operation is kind


def test_every_reading_operation_has_an_example():
    assert {name for name, _ in GOOD} == tools.TOOLS.keys()


def test_a_command_loads_no_other_features_commands():
    source = """
        import sys
        from spanbook.interfaces.cli.main import build_parser

        for name in sys.argv[1:]:
            build_parser(name)
            ours = [each for each in sys.modules if each.startswith("spanbook.features.")]
            loaded = [each for each in ours if each.endswith((".commands", ".operations"))]
            print(len({each.split(".")[2] for each in loaded}))
            for each in loaded:
                del sys.modules[each]
    """.replace(
        "sys.argv[1:]",
        repr([*(each.words()[0] for each in operations().values()), "import", "export", "forget", "run", "serve"]),
    )
    assert set(run_python(source).stdout.split()) == {"0", "1"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(fill(tmp_path_factory.mktemp("operations") / "store"), TZ="UTC") as running:
        yield running


@pytest.fixture
def ask(server, capfd, monkeypatch):
    """Ask the four interfaces that give JSON. Each gives the result, or the text of its error."""
    Path("tasks.toml").write_text(TASKS)
    monkeypatch.setenv("SPANBOOK_HOME", str(server.home))

    def command(name, parameters):
        kind = operations()[name]
        words = [*kind.words(), "--json"]
        positional = {"run", *(each.name for each in msgspec.structs.fields(kind) if each.required)}
        for key, value in parameters.items():
            for each in value if isinstance(value, list) else ["tasks.toml" if key in ("tasks", "rules") else value]:
                flag = f"--{key.replace('_', '-')}"
                words.append(each if key in positional else flag if each is True else f"{flag}={each}")
        code = main(words)
        out, err = capfd.readouterr()
        return err.removeprefix("spanbook: ").strip() if code == 2 else json.loads(out)

    def http(name, parameters):
        if operations()[name].has_body:
            headers = {"authorization": f"Bearer {server.token}", "content_type": "application/json"}
            answer = server.request("POST", f"/api/{name}", json.dumps(parameters), **headers)
        else:
            answer = server.read(f"/api/{name}?{urlencode(parameters, doseq=True, safe='+')}")
        return answer.json() if answer.status == 200 else answer.json()["message"]

    def mcp(name, parameters):
        text, is_error = tools.call(name, parameters, lambda: Store(load_settings(home=str(server.home))))
        data = json.loads(text.splitlines()[2])
        return data["error"] if is_error else data

    def python(name, parameters):
        try:
            return as_json(getattr(spanbook.open(server.home), name)(**parameters))
        except spanbook.SpanbookError as error:
            return str(error)

    return lambda *asked: {each.__name__: each(*asked) for each in (command, http, mcp, python)}


def as_json(result):
    return json.loads(msgspec.json.encode(result))


def address(name, parameters):
    if name == "digest":
        return f"/runs/{parameters['run']}"
    return f"{PAGE_OF[name]}?{urlencode(parameters, doseq=True, safe='+')}"


def shown_by_page(server, name, parameters):
    """What the page hands to its template."""
    given = [
        (key, str(each)) for key, value in parameters.items() for each in (value if type(value) is list else [value])
    ]
    request = PageRequest(
        zone=parse_zone(parameters["tz"]), path=PAGE_OF[name], given=given, subject=parameters.get("run", "")
    )
    store = Store(load_settings(home=str(server.home)))
    with store.read() as snapshot:
        values = pages()[PAGE_OF[name]].show(snapshot, request, store.settings).values
    return [as_json(each) for each in values.values() if isinstance(each, result_type(operations()[name]))]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(("name", "parameters"), GOOD)
def test_every_interface_gives_the_same_result(server, ask, monkeypatch, name, parameters):
    monkeypatch.setattr(tools, "MOST_BYTES", 10**6)
    zoned = {"tz": "UTC"} | parameters
    parameters = zoned if "tz" in operations()[name].__struct_fields__ else parameters
    answers = ask(name, parameters)
    result = answers["python"]
    assert isinstance(result, dict) and CUT not in str(result)
    assert answers == dict.fromkeys(answers, result)
    if name in PAGE_OF:
        assert server.read(address(name, parameters), accept="text/html").status == 200
        assert shown_by_page(server, name, zoned) == [result]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(("name", "parameters", "cause"), BAD)
def test_every_interface_gives_the_same_error(server, ask, name, parameters, cause):
    answers = ask(name, parameters)
    message = answers["python"]
    assert isinstance(message, str) and cause in message
    assert answers == dict.fromkeys(answers, message)
    if name in PAGE_OF:
        page = server.read(address(name, parameters), accept="text/html")
        assert page.status in (400, 404) and message.replace("`", "") in Html(page.body).text


@pytest.mark.slow
def test_every_interface_refuses_an_unknown_parameter(server, ask):
    answers = ask("runs", {"relase": "v1"})
    assert "unknown parameter 'relase'; did you mean 'release'?" in answers["python"]
    assert answers == dict.fromkeys(answers, answers["python"])
    assert answers["python"].replace("`", "") in Html(server.read("/runs?relase=v1", accept="text/html").body).text
