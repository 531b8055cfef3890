"""Real programs, recorded and then replayed through the command line."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.leaks import API_KEY, EMAIL, leaks
from support.model_server import ModelServer, Turn
from support.replaying import program, record, replay, run_with_switch

CONVERSATION = """
    @spanbook.tool(side_effect="write")
    def refund(order):
        open("refunds.txt", "a").write(f"{order}\\n")
        return {"order": order, "note": ask("A call inside a tool")}

    with spanbook.run("support"):
        with spanbook.step():
            print(ask("Plan the work"), refund(7))
        with spanbook.step():
            print(ask("Write a short answer to the customer"))
"""

FIRST_FORMAT = """
    import uuid
    @spanbook.tool
    def basket(email):
        return "tea", 2
    print(ticket := uuid.uuid4(), basket("someone@example.org"))
    prompt = f"Ticket {ticket} of someone@example.org. " + "Be brief. " * 50
    print(ask(prompt), ask(prompt + "Go on."), sep="\\n")
"""


@pytest.mark.slow
def test_a_replay_repeats_the_output_and_adds_no_call_run_spend_or_side_effect(model, cli, tmp_path):
    model.script(Turn(text="one"), Turn(text="two"), Turn(text="three"))
    output = record(command := program(CONVERSATION))
    before = cli.json("stats")
    replayed = replay(cli, command)
    assert (replayed.output, replayed.result["calls_served"]) == (output, 3)
    assert (len(model.received), (tmp_path / "refunds.txt").read_text()) == (3, "7\n")
    assert cli.json("stats") == before

    changed = program(CONVERSATION.replace("a short answer", "a long answer"), "changed.py")
    stop = replay(cli, changed, "last", status="diverged").stop
    assert stop["place"] == "model call 2 (POST /v1/chat/completions), in invoke_agent support > step 2"
    assert [stop["span"]] == cli.rows("SELECT span_id FROM spans WHERE kind = 'llm' ORDER BY start_ns")[-1]
    [difference] = stop["differences"]
    assert difference == {
        "path": "body.messages[0].content",
        "recorded": '"Write a short answer to the customer"',
        "replayed": '"Write a long answer to the customer"',
    }
    assert len(model.received) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "cause", "place"),
    [
        ("refund(7)", "refund(8)", "changed_request", "tool call 1 (refund)"),
        ('print(ask("Write a short answer to the customer"))', "pass", "unused_input", "model call 2"),
        (", refund(7)", "", "changed_order", "tool call 1 (refund)"),
        ('customer"))', 'customer"), ask("More"))', "unrecorded_call", "step 2"),
        ('customer"))', 'customer")); 1 / 0', "program_failed", ""),
        ('customer"))', 'customer")); os._exit(0)', "program_failed", ""),
    ],
)
def test_changed_code_diverges_at_its_place(old, new, cause, place, model, cli):
    record(program(CONVERSATION))
    stop = replay(cli, program(CONVERSATION.replace(old, new)), status="diverged").stop
    assert (stop["cause"], place in (stop["place"] or "")) == (cause, True)
    assert len(model.received) == 3


@pytest.mark.slow
def test_time_and_chance_are_read_again_in_a_program_that_calls_init_itself(model, cli):
    source = """
        import datetime, pickle, random, time
        from time import time as now
        from uuid import uuid4, uuid1
        from random import choice
        random.random()
        spanbook.init(home=os.environ["SPANBOOK_HOME"])
        def values():
            deck = list(range(20))
            random.shuffle(deck)
            return [now(), time.time_ns(), time.perf_counter(), time.strftime("%c %z"), time.gmtime().tm_zone,
                    datetime.datetime.now(), datetime.datetime.now(datetime.UTC), datetime.date.today(), uuid4(),
                    uuid1(), random.random(), choice(deck), deck, random.Random().random(), random.gauss()]
        assert pickle.loads(pickle.dumps([now, datetime.datetime.now()]))[0] is time.time
        early = values()
        with spanbook.run():
            print(early, values(), ask(str(early)))
        print(values())
    """
    output = run_with_switch(command := program(source))
    assert replay(cli, command).output == output
    stop = replay(cli, program(source.replace("print(values())", "")), status="diverged").stop
    assert (stop["cause"], stop["place"]) == ("unused_input", "the function values")
    assert len(cli.json("runs")["runs"]) == 1


@pytest.mark.slow
def test_results_and_exceptions_come_back_as_themselves(model, cli):
    source = """
        import dataclasses, json
        @dataclasses.dataclass(frozen=True)
        class Order:
            id: int
            items: tuple
        class Refused(LookupError):
            def __init__(self, code, *, why):
                super().__init__(f"{code}: {why}")
                self.code = code
        @spanbook.tool
        def find(id):
            open("ran", "a")
            if id < 0:
                raise Refused(404, why="no such order")
            return Order(id, ("tea",))
        @spanbook.tool
        def lines():
            open("ran", "a")
            yield "one"
            yield Order(2, ())
            return "end"
        @spanbook.tool
        async def letters():
            open("ran", "a")
            yield "a"
            await asyncio.sleep(0)
            raise TimeoutError("late")
        def delegate():
            print((yield from lines()))
        async def main():
            try:
                async for letter in letters():
                    print(letter)
            except TimeoutError as error:
                print(repr(error))
        print(find(1) == Order(1, ("tea",)), list(delegate()), next(lines()))
        asyncio.run(main())
        try:
            find(-1)
        except Refused as error:
            print(error, error.code)
            raise
    """
    output = record(command := program(source), code=1)
    os.remove("ran")
    replayed = replay(cli, command)
    assert re.sub(r"(?s)Traceback.*?no such order\n", "", replayed.output) == output
    assert "404: no such order 404" in output
    assert (replayed.result["exit_code"], os.path.exists("ran")) == (1, False)


@pytest.mark.parametrize("kind", ["threads", pytest.param("tasks", marks=pytest.mark.slow)])
def test_concurrent_calls_finish_in_their_recorded_order(kind, model, cli):
    source = """
        import threading, uuid
        from concurrent.futures import ThreadPoolExecutor, as_completed
        done = [threading.Event() for _ in range(5)]
        done[4].set()
        @spanbook.tool
        def work(number):
            done[number + 1].wait()
            return number
        @spanbook.tool
        async def work_async(number):
            while not done[number + 1].is_set():
                await asyncio.sleep(0.001)
            return number
        def job(number):
            return work(number), uuid.uuid4(), ask("The same question")
        async def main():
            for each in asyncio.as_completed([work_async(number) for number in range(4)]):
                print(number := await each)
                done[number].set()
        if "tasks" in sys.argv:
            asyncio.run(main())
        else:
            with ThreadPoolExecutor(4) as pool:
                for each in as_completed([pool.submit(job, number) for number in range(4)]):
                    print(*each.result())
                    done[each.result()[0]].set()
    """
    model.script(*(Turn(text=f"answer {number}") for number in range(4)))
    output = record(command := [*program(source), kind])
    assert [line[0] for line in output.splitlines()] == ["3", "2", "1", "0"]
    assert replay(cli, command).output == output


@pytest.mark.slow
def test_failed_attempts_are_served_and_their_back_off_is_skipped(model, cli, monkeypatch):
    source = """
        import time
        async def main():
            beat = asyncio.create_task(asyncio.Event().wait())
            for attempt in range(3):
                try:
                    return print(ask("Hello"))
                except (httpx2.HTTPStatusError, httpx2.RemoteProtocolError) as error:
                    print(type(error).__name__)
                    await asyncio.sleep(float(os.environ["BACK_OFF"]))
                    time.sleep(float(os.environ["BACK_OFF"]))
        asyncio.run(main())
    """
    model.script(Turn(status=503), Turn(cut_after=0), Turn(text="At last", compress=True))
    monkeypatch.setenv("BACK_OFF", "0")
    assert record(command := program(source)) == "HTTPStatusError\nRemoteProtocolError\nAt last\n"
    monkeypatch.setenv("BACK_OFF", "200")
    began = time.monotonic()
    assert replay(cli, command).output == "HTTPStatusError\nRemoteProtocolError\nAt last\n"
    assert time.monotonic() - began < 200


@pytest.mark.slow
def test_a_recording_is_usable_up_to_a_crash(model, cli):
    source = """
        @spanbook.tool
        def die():
            os.kill(os.getpid(), 9)
        print(ask("First"), flush=True)
        die()
    """
    record(command := program(source), code=-9)
    replayed = replay(cli, command, status="incomplete")
    assert (replayed.output, replayed.stop["cause"], replayed.stop["place"]) == (
        "All done.\n", "recording_ends", "tool call 1 (die)",
    )  # fmt: skip
    assert cli.json("replay", code=1)["status"] == "incomplete"


@pytest.mark.slow
def test_secrets_and_identities_are_in_no_file_and_the_program_gets_its_own_back(model, cli, home, monkeypatch):
    source = """
        @spanbook.tool
        def account(email):
            return {"owner": email, "manager": "planted.boss@example.org", "token": "planted-t0ken", "phone": 5550100}
        found = account(os.environ["EMAIL"])
        prompt = f"{json.dumps(found)} Use {found['token']} and {os.environ['KEY']}; cc {found['manager']}"
        sent = {"authorization": "Bearer planted-credential"}
        url = URL.replace("/v1", f"/bot{os.environ['BOT_TOKEN']}") + "?key=planted-query"
        with client.stream("POST", url, json=body(prompt, stream=True), headers=sent) as reply:
            events = [json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {")]
        print("".join(event["choices"][0]["delta"].get("content", "") for event in events))
        print(found["owner"], type(found["phone"]).__name__, "@" in found["manager"])
    """
    monkeypatch.setenv("EMAIL", EMAIL)
    monkeypatch.setenv("KEY", API_KEY)
    monkeypatch.setenv("BOT_TOKEN", "12:planted-in-path")
    model.script(Turn(text=f"I wrote to {EMAIL} with {API_KEY}.", headers={"set-cookie": "id=planted-cookie"}))
    output = record(command := program(source))
    cli("export", "last", "--format", "recording", "-o", "portable.jsonl")
    with open("portable.jsonl") as file:
        portable = file.read()
    pieces = "".join(json.dumps(entry.get("parts", "")) for entry in map(json.loads, portable.splitlines()))
    assert "planted" not in portable.lower()
    assert not any(fragment in pieces for fragment in ("rson", "xamp", ".org", "LANT", "5678\\"))
    assert leaks(home, [EMAIL, API_KEY, "planted.boss", "planted-c", "planted-q"]) == []
    assert replay(cli, command, "portable.jsonl", "--home", "another").output == output
    monkeypatch.setenv("EMAIL", "other@example.net")
    assert replay(cli, command).output == output.replace(EMAIL, "other@example.net")


@pytest.mark.parametrize("library", ["httpx2", pytest.param("httpx", marks=pytest.mark.slow)])
def test_an_event_stream_that_is_held_open_reaches_the_program_at_once_and_replays_chunk_by_chunk(library, model, cli):
    pytest.importorskip(library)
    source = f"""
        import {library}
        with {library}.stream("POST", os.environ["MODEL_URL"] + "/mcp", json={{"id": 1}}, verify=False) as reply:
            chunks = reply.iter_raw()
            print(next(chunks), next(chunks))
    """
    model.script(Turn(chunks=[b"data: caf\xc3", b"\xa9\n\n", b"data: never\n\n"], hold_after=2))
    output = record(command := program(source))
    assert output == "b'data: caf\\xc3' b'\\xa9\\n\\n'\n"
    assert not model.released.is_set()
    assert (replay(cli, command).output, len(model.received)) == (output, 1)


@pytest.mark.slow
def test_a_call_that_timed_out_times_out_again(model, cli):
    source = """
        async def main():
            try:
                await asyncio.wait_for(ask_async("Slow"), 1)
            except TimeoutError:
                print("gave up")
        asyncio.run(main())
    """
    model.script(Turn(hold_after=0))
    assert record(command := program(source)) == replay(cli, command).output == "gave up\n"


@pytest.mark.slow
def test_a_program_with_several_runs_replays_whole_and_each_run_replays_alone(model, cli):
    source = """
        import uuid
        for topic in sys.argv[1:]:
            with spanbook.run("chat"):
                print(ask(f"{topic} {uuid.uuid4()}"))
    """
    model.script(Turn(text="one"), Turn(text="two"), Turn(text="three"))
    output = record(command := [*program(source), "a", "b", "c"])
    second = cli.json("runs")["runs"][1]["run"]
    assert replay(cli, command, second).output == output
    assert replay(cli, [*command[:2], "b"], second).output == "two\n"


@pytest.mark.slow
def test_forgetting_or_pruning_a_run_deletes_its_recording(model, cli, home):
    command = program('ask("a planted question")')
    for deletion in (["forget", None], ["prune", "--content", "0s"]):
        record(command)
        assert len(list(home.rglob("*.recording.jsonl"))) == 1
        cli(*(cli.json("digest")["run"] if word is None else word for word in deletion))
        assert leaks(home, ["a planted question"]) == []
    assert "has no recording" in cli.error("replay", "--", *command)


def test_what_cannot_be_guarded_or_read_is_refused_before_it_runs(cli, tmp_path):
    (tmp_path / "empty.jsonl").write_text('{"spanbook_recording":1}\n')
    (tmp_path / "future.jsonl").write_text('{"spanbook_recording":2}\n{"type":"new"}\n')
    (tmp_path / "torn.jsonl").write_text('{"spanbook_recording":1}\n<<<<<<< HEAD\n')
    (tmp_path / "other.jsonl").write_text("{}\n")
    touch = ["-c", "open('ran', 'w')"]
    assert "unguarded" in cli.error("replay", "empty.jsonl", "--", sys.executable, "-uI", *touch)
    assert "newer Spanbook" in cli.error("replay", "future.jsonl", "--", sys.executable, *touch)
    assert "line 2" in cli.error("replay", "torn.jsonl", "--", sys.executable, *touch)
    assert "not a recording" in cli.error("replay", "other.jsonl", "--", sys.executable, *touch)
    assert "put -- before" in cli.error("replay", "empty.jsonl", "python", "agent.py")
    assert "started no Python" in cli.error("replay", "empty.jsonl", "--", "true")
    assert not (tmp_path / "ran").exists()


def test_nothing_of_recording_is_loaded_while_the_switch_is_off():
    source = """
import sys, time, spanbook
spanbook.init()
with spanbook.run():
    spanbook.tool(len)("x")
print([name for name in sys.modules if "record" in name.rpartition(".")[0] or "replay" in name], type(time.time))
"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == f"[] {type(len)}\n"


@pytest.mark.slow
def test_a_recording_that_cannot_be_written_changes_nothing_for_the_program(model, home):
    home.mkdir()
    (home / "content").write_text("in the way")
    source = """
        class Hostile:
            def __getattribute__(self, name):
                raise RuntimeError(name)
        made = Hostile()
        import dataclasses
        @dataclasses.dataclass(frozen=True)
        class Frozen(Exception):
            code: int
        @spanbook.tool
        def fail():
            raise Frozen(1)
        try:
            fail()
        except Frozen:
            pass
        print(spanbook.tool(lambda given: given)(made) is made, ask("Hello"), spanbook.dropped() > 0)
    """
    assert record(program(source)) == "True All done. True\n"


@pytest.mark.slow
def test_a_recording_of_format_1_still_replays(cli, monkeypatch):
    with ModelServer() as stopped:
        monkeypatch.setenv("MODEL_URL", stopped.url)
    replayed = replay(cli, program(FIRST_FORMAT), Path(__file__).with_name("format_1.jsonl"))
    assert replayed.output.endswith(" ('tea', 2)\nAll done.\nAll done.\n")
