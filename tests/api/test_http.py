"""The HTTP API, against the command line and its own description."""

import json
from urllib.parse import urlencode

import jsonschema
import pytest
from support.asking import HEALTHY
from support.server import JSON, Server
from support.spans import healthy_run, write_otlp


@pytest.fixture(scope="module")
def server(filled):
    with Server(filled) as running:
        yield running
    assert running.errors() == ""


def post(server, name, value, token=None, content_type=JSON):
    body = value if isinstance(value, bytes) else json.dumps(value).encode()
    bearer = f"Bearer {token or server.token}"
    return server.request("POST", f"/api/{name}", body, authorization=bearer, content_type=content_type)


@pytest.mark.slow
def test_each_route_gives_the_json_of_its_command_as_described(server, examples):
    description = server.api("openapi.json")
    for name, parameters, printed in examples:
        if name in ("gate", "alerts"):
            assert post(server, name, parameters).json() == printed
        else:
            assert server.api(f"{name}?{urlencode(parameters, doseq=True)}") == printed
        [operation] = description["paths"][f"/api/{name}"].values()
        schema = operation["responses"]["200"]["content"][JSON]["schema"]
        jsonschema.Draft202012Validator(schema | {"components": description["components"]}).validate(printed)


@pytest.mark.slow
def test_each_type_has_a_name_that_a_generated_client_can_use(server):
    """Two types of one name would each be named by their module."""
    assert [name for name in server.api("openapi.json")["components"]["schemas"] if not name.isidentifier()] == []


@pytest.mark.slow
def test_the_description_is_valid_openapi(server):
    validator = pytest.importorskip("openapi_spec_validator", reason="needs the `clients` extra")
    validator.validate(server.api("openapi.json"))


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("digest?run=ffff", 404, "ffff"),
        (f"span?run={HEALTHY}&span=zz", 404, "zz"),
        ("diff?before=last", 400, "after"),
        ("runs?limit=10001", 400, "10,000"),
        ("runs?sort=best", 400, "newest"),
        ("runs?since=1d&until=7d", 400, "swap them"),
        ("logs?since=1d&until=7d", 400, "swap them"),
        ("logs?level=loud", 400, "WARN"),
        ("stats?objective=soon", 400, "800ms"),
        ("diagnose?base=v1&new=v2&rerun=true", 400, "unknown parameter 'rerun'"),
        ("runs/last?run=b2", 400, "'run' is given more than once"),
        ("score", 405, "method"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(server, path, status, cause):
    answer = server.read(f"/api/{path}")
    assert (answer.status, cause in answer.json()["message"]) == (status, True), answer


def test_an_offset_may_be_typed_with_its_plus_sign(server):
    assert server.api("runs?since=2026-09-21T18:00+02:00")["total"] == 8
    assert server.api("runs?since=2026-09-21+18:00&tz=+02:00")["total"] == 8


def test_a_file_that_a_client_names_is_not_read(server, tmp_path):
    path = str(write_otlp(tmp_path / "run.json", healthy_run()))
    (tmp_path / "tasks.toml").write_text('[[task]]\nmetric = "success_rate"\nmin = 0.5\n')
    for route in ("digest?run", "show?run", "check?run", "replay?run", "diff?after=last&before"):
        assert server.read(f"/api/{route}={path}").status == 404
    assert post(server, "gate", {"tasks": str(tmp_path / "tasks.toml")}).status == 400


@pytest.mark.slow
def test_the_tasks_of_a_diagnosis_gate_a_release(server):
    tasks = server.api("diagnose?base=v1&new=v2")["tasks"]
    assert [post(server, "gate", {"tasks": tasks, "release": each}).json()["ok"] for each in ("v1", "v2")] == [
        True,
        False,
    ]


def test_a_wrong_body_is_refused(server):
    score = {"run": "last", "name": "verdict", "value": "maybe"}
    assert post(server, "score", score, content_type="text/plain").status == 415
    assert post(server, "score", score | {"run": "ffff"}).status == 404
    assert post(server, "score", b" " * (2**20 + 1)).status == 413
    for body in (score, [], b"{", b"\xff", b"[" * 100_000, {"run": "last"}):
        assert post(server, "score", body).status == 400


@pytest.mark.slow
def test_a_score_needs_the_write_token_which_reads_nothing(home, cli, tmp_path):
    cli("import", write_otlp(tmp_path / "run.json", healthy_run()))
    score, token = {"run": "last", "name": "stars", "value": 4}, "w" * 16
    with Server(home, SPANBOOK_WRITE_TOKEN=token) as server:
        assert post(server, "score", score).status == 401
        assert post(server, "gate", {"tasks": ""}, token).status == 401
        scored = post(server, "score", score, token).json()
        assert server.api("digest")["scores"] == {"stars": 4}
    assert scored == cli.json("score", "last", "stars", 4, "--author", "API")
