"""`forget` reaches what was done for a run outside it, and a user however they were named. Or it says so."""

import contextvars
import json
import shutil
from pathlib import Path

import pytest
from support.leaks import PROMPT, leaks, stored_text
from support.model_server import ModelServer, Turn
from support.replaying import program, record
from support.serving_users import planted, serve_users
from support.spans import T0, TRACE, healthy_run, hex_id, root, write_otlp

import spanbook
from spanbook.model.naming import NAMES
from spanbook.privacy.keys import Hasher, load_secret
from spanbook.settings import load_settings

BOB = "bob@example.org"


def run_of(cli, user):
    return cli.rows(f"SELECT run FROM runs WHERE session = 'talk-{user}'")[0][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "by"),
    [
        ("threaded init", "user"),
        ("threaded", "run"),
        ("starlette", "user"),
        ("starlette init", "session"),
        ("starlette sync", "user"),
        ("aiohttp init", "run"),
    ],
)
def test_all_of_one_users_request_goes_and_all_of_the_others_stays(server, by, home, cli):
    serve_users(*server.split())
    everything = planted(stored_text(home), "bob")
    assert everything >= {"before", "inside", "streamed", "late-call"}
    calls = cli.total()["llm_calls"]
    for user in ("ann", "bob", "cyd"):
        exported = cli("export", run_of(cli, user), "--format", "recording").out
        assert [each for each in ("ann", "bob", "cyd") if planted(exported, each)] == [user]
        assert "before" in planted(exported, user)

    subject = {"user": ["--user", BOB], "session": ["--session", "talk-bob"], "run": [run_of(cli, "bob")]}[by]
    # The threaded server also logs for a request that has no run.
    cli("forget", *subject, code=int(server.startswith("threaded")))
    text = stored_text(home)
    assert planted(text, "bob") == set()
    assert planted(text, "ann") == planted(text, "cyd") == everything
    assert cli.total()["llm_calls"] == calls * 2 // 3


@pytest.mark.slow
@pytest.mark.parametrize("how", ["", "init"])
def test_between_two_runs_on_a_thread_nothing_is_either_ones_and_both_reach_it(how, home, cli):
    serve_users("unknown", how)
    exported = cli("export", run_of(cli, "bob"), "--format", "recording").out
    assert (planted(exported, "ann"), planted(exported, "cyd")) == (set(), set())
    # Ann's streamed call came just before Bob's run, so it may have been for him.
    assert len(cli.json("forget", "--user", BOB, code=1)["unsure"]) == 1
    assert "streamed" in planted(stored_text(home), "ann")
    cli("forget", "--user", BOB, "--shared")
    text = stored_text(home)
    assert planted(text, "bob") == set()
    assert planted(text, "ann") >= {"before", "inside", "late-call"}
    assert planted(text, "cyd") >= {"inside", "streamed", "late-call"}


@pytest.mark.slow
@pytest.mark.parametrize("how", ["", "init"])
def test_a_worker_that_the_first_user_started_is_named_and_loses_its_text_only_on_request(how, home, cli):
    serve_users("threaded", "queue", how)
    for _ in range(2):
        answer = cli("forget", "--user", BOB, code=1)
        assert ("Not sure" in answer.out, "repeat this with --shared" in answer.out) == (True, True)
    assert "queued" in planted(stored_text(home), "cyd")
    assert "Deleted the text of" in cli("forget", "--user", BOB, "--shared").out
    assert "Nothing stored matches" in cli("forget", "--user", BOB).out
    assert planted(stored_text(home), "bob") == set()


@pytest.mark.slow
def test_the_logs_of_other_users_keep_their_text(home, cli):
    spanbook.init("live", record=True)
    for user in ("ann", "bob"):
        spanbook.log("asked", question=f"{user} asks in private", **{"user.id": user})
    assert cli.json("forget", "--user", "ann")["logs"] == 1
    assert leaks(home, ["ann asks in private", "bob asks in private"]) == ["bob asks in private"]


@pytest.mark.slow
def test_work_that_begins_after_the_command_is_refused_too(home, cli):
    spanbook.init("live", record=True)
    with spanbook.run("chat", user="ann"):
        background = contextvars.copy_context()
    cli("forget", "--user", "ann")

    def work():
        with spanbook.tool("say") as call:
            call.result(PROMPT)

    background.run(work)
    work()
    assert cli.rows("SELECT count(*) FROM traces") == [[0]]
    assert leaks(home, [PROMPT]) == []


@pytest.mark.parametrize(("by", "left", "code"), [("user", ["bob's"], 0), ("run", ["bob's", "helper"], 1)])
def test_a_run_inside_a_run_is_its_users_unless_it_names_another(by, left, code, cli):
    spanbook.init("live")
    with spanbook.run("outer", user="ann") as outer:
        for name, user in (("helper", None), ("bob's", "bob")):
            with spanbook.run(name, user=user):
                pass
    cli("forget", *(["--user", "ann"] if by == "user" else [outer.id]), code=code)
    assert sorted(name for (name,) in cli.rows("SELECT name FROM runs")) == left


@pytest.mark.slow
def test_forgetting_one_call_of_a_program_without_runs_leaves_the_others(home, cli):
    spanbook.init("live", record=True)
    for text in ("stays whole", PROMPT):
        with spanbook.llm("m", messages=text):
            pass
    cli("forget", "last")
    assert leaks(home, ["stays whole", PROMPT]) == ["stays whole"]


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("source", ["sdk", "import"])
def test_every_attribute_that_names_a_subject_is_searched_in_any_case(kind, source, tmp_path, cli):
    spellings = ["aNn.mCLeE@eXample.ORG", " ann.mclee@example.org ", "ANN.MCLEE@EXAMPLE.ORG"]
    named = [{key: spellings[number % 3]} for number, key in enumerate(NAMES[kind])] + [{NAMES[kind][0]: BOB}]
    if source == "sdk":
        spanbook.init("live")
        for attributes in named:
            with spanbook.run("chat"), spanbook.step(attributes=attributes):
                pass
    else:
        spans = [root(trace=hex_id(f"t{number}") * 2) for number in range(len(named))]
        for span, attributes in zip(spans, named, strict=True):
            span.attributes |= attributes
        cli("import", write_otlp(tmp_path / "in.json", spans))
    assert cli.json("forget", f"--{kind}", "ann.Mclee@example.org ")["runs"] == len(NAMES[kind])
    assert cli.total()["runs"] == 1


@pytest.mark.parametrize("typed", ["Ann.McLee@Example.ORG", "ANN.MCLEE@EXAMPLE.ORG ", "ann.mcLee@example.org\n"])
def test_an_address_that_was_hashed_as_it_was_typed_is_found(typed, home, cli):
    spanbook.init("live")
    with spanbook.run("chat", user=Hasher(load_secret(load_settings())).pseudonym("user", typed)):
        pass
    assert cli.json("forget", "--user", "ann.mclee@example.org")["runs"] == 1


def test_an_id_that_is_no_address_keeps_its_case(cli):
    spanbook.init("live")
    for user in ("aB3", "Ab3"):
        with spanbook.run("chat", user=user):
            pass
    assert cli.json("forget", "--user", "aB3")["runs"] == 1


def test_a_user_named_by_the_resource_is_found(cli):
    spanbook.init("desktop", resource={"user.email": BOB})
    with spanbook.run("chat"):
        pass
    assert cli.json("forget", "--user", BOB)["runs"] == 1


@pytest.mark.slow
def test_a_run_that_names_the_user_by_address_is_refused_when_it_comes_late(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "a.json", healthy_run("cd" * 16)))
    cli("forget", "--user", BOB)
    cli("import", write_otlp(tmp_path / "b.json", [root(**{"user.email": BOB})]))
    assert cli.rows(f"SELECT run FROM traces WHERE run = '{TRACE}'") == []


def test_a_log_that_names_the_user_by_its_resource_is_refused_when_it_comes_again(tmp_path, cli):
    def log_of(user):
        return {
            "spanbook": 1,
            "type": "log",
            "time_ns": T0,
            "level": "INFO",
            "event": user[:3],
            "resource": {"user.id": user},
        }

    (path := tmp_path / "logs.jsonl").write_text("\n".join(json.dumps(log_of(user)) for user in (BOB, "ann")))
    cli("import", path)
    assert cli.json("forget", "--user", BOB)["logs"] == 1
    cli("import", path)
    assert cli.rows("SELECT event FROM logs") == [["ann"]]


def test_it_says_when_the_users_other_name_has_more_runs(cli):
    spanbook.init("live")
    for attributes in ({"user.email": BOB}, {}):
        with spanbook.run("chat", user="u-42", attributes=attributes):
            pass
    [alias] = cli.json("forget", "--user", BOB, code=1)["aliases"]
    assert cli.json("forget", "--user", alias)["runs"] == 1


@pytest.mark.slow
def test_recordings_that_hold_the_next_users_input_lose_it(home, cli):
    """The store in `chained` was written by version 1, serving the threaded server's three users."""
    shutil.copytree(Path(__file__).with_name("chained"), home)
    cli("runs")
    assert planted(stored_text(home), "bob") >= {"before", "streamed", "late-call", "log"}
    forgotten = json.loads(cli("forget", "--user", BOB, "--json", code=1).out)
    assert (forgotten["runs"], len(forgotten["unsure"])) == (2, 3)
    assert "streamed" in planted(stored_text(home), "ann")
    cli("forget", "--user", BOB, "--shared")
    assert planted(stored_text(home), "bob") == set()
    assert "inside" in planted(cli("export", run_of(cli, "ann"), "--format", "recording").out, "ann")


@pytest.mark.slow
def test_the_run_of_a_command_takes_what_it_read_outside_any_span(home, cli, monkeypatch):
    with ModelServer() as model:
        monkeypatch.setenv("MODEL_URL", model.url)
        for text in ("stays whole", PROMPT):
            model.script(Turn(chunks=[text.encode()]))
            record(program('client.post(URL + "/page", content="x")'))
    cli("forget", "last")
    assert leaks(home, ["stays whole", PROMPT]) == ["stays whole"]
