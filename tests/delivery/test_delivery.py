"""What a program records reaches its endpoint, whatever happens to either of them."""

import gc
import random
import subprocess
import time
import tracemalloc
import weakref

import pytest
from support.cli import python_command, run_python
from support.leaks import API_KEY, EMAIL, PROMPT
from support.receiver import Receiver
from support.server import eventually

import spanbook
from spanbook.journal import writer
from spanbook.sdk import process
from spanbook.sdk.export import queue, span_buffer

START = "import spanbook; spanbook.init('next'); print(spanbook.flush(60))"
HUNDRED = """
    import spanbook
    spanbook.init("job")
    for number in range(100):
        with spanbook.span(f"span {number}"):
            pass
"""


def make_spans(count, name="work", **attributes):
    for _ in range(count):
        with spanbook.span(name, attributes=attributes):
            pass


def waiting_files(home):
    return list(home.glob("outbox/*/*.jsonl"))


def test_a_delivered_run_gives_the_same_digest_as_the_local_one(receiver, tmp_path, cli):
    spanbook.init("shop", release="1.0", record=True)
    with spanbook.run("refund", slice="eu") as run:
        with spanbook.step(), spanbook.llm("gpt-4.1-mini") as call:
            call.usage(input=100, output=10)
        with spanbook.tool("search") as tool:
            tool.set({"note": f"{API_KEY} {EMAIL}"})
            tool.result(PROMPT)
        spanbook.log("ranked", hits=3)
    spanbook.score("verdict", "fail", run=run.id)
    assert spanbook.flush(30)

    assert len(receiver.spans()) == 4
    sent = b"".join(request.body for request in receiver.requests)
    assert not [each for each in (API_KEY, EMAIL, PROMPT) if each.encode() in sent]
    remote = tmp_path / "remote"
    cli("import", receiver.save(tmp_path / "sent"), "--home", remote)
    here, there = cli.json("digest"), cli.json("digest", "--home", remote)
    same = ("run", "release", "slice", "stop_reason", "verdict", "duration_ms", "spans", "tokens", "cost", "time")
    assert [there[key] for key in same] == [here[key] for key in same]
    assert there["verdict"] == "fail"


def test_delivery_needs_no_flush(receiver):
    spanbook.init("server")
    make_spans(3)
    eventually(lambda: len(receiver.spans()) == 3)


@pytest.mark.slow
def test_none_of_a_burst_is_lost_at_exit(receiver):
    run_python(HUNDRED.replace("100", "15_000"))
    assert len(receiver.spans()) == len({span.span_id for span in receiver.spans()}) == 15_000


def test_without_an_endpoint_nothing_of_delivery_is_loaded(home):
    loaded = run_python("import sys, spanbook; spanbook.init(); print(*sys.modules)").stdout.split()
    assert not [name for name in loaded if name.startswith(("spanbook.sdk.export", "google", "http", "ssl"))]
    assert not (home / "outbox").exists()


@pytest.mark.slow
def test_with_the_collector_down_the_program_does_not_wait_and_the_next_start_delivers(stopped, home, cli, monkeypatch):
    # Were the exit to wait for the collector, the program would outlast `run_python`.
    monkeypatch.setenv("SPANBOOK_EXIT_SECONDS", "600")
    assert "records are kept" in run_python(HUNDRED).stderr
    assert cli.rows("SELECT count(*) FROM spans") == [[100]]
    assert (list(home.glob("journal/*")), len(waiting_files(home))) == ([], 1)

    stopped.start()
    assert run_python(START).stdout == "True\n"
    assert len(stopped.spans()) == 100
    assert list(home.glob("outbox/*/*")) == []


@pytest.mark.slow
def test_a_collector_that_never_answers_holds_up_neither_flush_nor_exit(receiver, monkeypatch):
    monkeypatch.setenv("SPANBOOK_EXIT_SECONDS", "0.2")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
    receiver.answer = lambda request: None
    assert run_python(HUNDRED + "    print(spanbook.flush(1))").stdout == "False\n"

    receiver.answer = lambda request: 200
    assert run_python(START).stdout == "True\n"
    assert len(receiver.spans()) == 100


@pytest.mark.slow
def test_a_long_backlog_does_not_hold_up_new_spans(stopped, monkeypatch):
    run_python(HUNDRED)
    monkeypatch.setattr(queue, "BATCH_BYTES", 1)

    def answer(request):
        if len(stopped.requests) in (3, 20):
            make_spans(1, "new")
        return 200

    stopped.answer = answer
    spanbook.init("next")
    stopped.start()
    eventually(lambda: len(stopped.spans()) == 102)
    assert [span.name for span in stopped.spans()[:30]].count("new") == 2


@pytest.mark.slow
def test_the_cap_also_covers_what_earlier_processes_left(stopped, home, monkeypatch):
    for _ in range(3):
        spanbook.init("earlier")
        make_spans(100, text="lorem ipsum " * 300)
        spanbook.shutdown()
    monkeypatch.setenv("SPANBOOK_QUEUE_MB", "1")
    spanbook.init("next")
    eventually(lambda: spanbook.dropped() == 200)
    stopped.start()
    spanbook.flush(30)
    assert (len(stopped.spans()), len({path.name[:16] for path in home.glob("outbox/*/*")})) == (100, 1)


def test_what_waits_for_one_endpoint_never_goes_to_another(stopped, home):
    run_python(HUNDRED)
    other = Receiver().start()
    try:
        spanbook.init("next", endpoint=other.url)
        assert spanbook.flush(30)
    finally:
        other.close()
    assert (other.requests, len(waiting_files(home))) == ([], 1)


@pytest.mark.slow
@pytest.mark.parametrize("head_sample", [1, 0])
def test_the_next_start_delivers_a_killed_programs_open_spans_once(receiver, tmp_path, cli, monkeypatch, head_sample):
    monkeypatch.setenv("SPANBOOK_HEAD_SAMPLE", str(head_sample))
    source = """
        import time, spanbook
        from spanbook.journal import writer
        writer.ROTATE_BYTES = 2000
        spanbook.init("victim")
        with spanbook.run("release"):
            for _ in range(30):
                with spanbook.llm("gpt-4.1-mini") as call:
                    call.usage(input=100, output=10)
            with spanbook.tool("deploy") as tool:
                tool.retry("timeout")
                print(spanbook.flush(60), flush=True)
                time.sleep(120)
    """
    with subprocess.Popen(python_command(source), stdout=subprocess.PIPE, text=True) as program:
        flushed = program.stdout.readline()
        program.kill()
    assert flushed == "True\n"
    assert len(receiver.spans()) == (30 if head_sample else 1)

    run_python(START)
    assert len(receiver.spans()) == (32 if head_sample else 2)
    [root] = [span for span in receiver.spans() if not span.parent_span_id]
    assert (root.status.code, root.status.message) == (2, "the process died before this span ended")
    assert root.end_time_unix_nano >= max(span.end_time_unix_nano for span in receiver.spans())
    there = cli.json("digest", receiver.save(tmp_path / "sent"))
    assert [there[key] for key in ("stop_reason", "spans", "orphan_tool_calls", "retries")] == ["crashed", 32, 1, 1]
    assert there["cost"] == cli.json("digest")["cost"]


@pytest.mark.slow
def test_programs_killed_at_random_while_delivering_lose_no_span(receiver, tmp_path, cli):
    source = """
        import os, time, spanbook
        from spanbook.sdk.export import exporter
        from spanbook.journal import writer
        writer.ROTATE_BYTES, exporter.TICK_SECONDS = 20_000, 0.02
        spanbook.init("victim")
        print(flush=True)
        for _ in range(50_000):
            with spanbook.run("r"), spanbook.tool("t"):
                time.sleep(0.002)
    """
    chance = random.Random(3)
    receiver.answer = lambda request: 503 if len(receiver.requests) % 5 == 0 else 200
    for _ in range(5):
        programs = [subprocess.Popen(python_command(source), stdout=subprocess.PIPE) for _ in range(3)]
        for program in programs:
            with program:
                program.stdout.readline()
                time.sleep(chance.uniform(0.05, 0.3))
                program.kill()
    assert run_python(START).stdout == "True\n"
    query = "SELECT run, stop_reason, spans FROM runs ORDER BY run"
    cli("import", receiver.save(tmp_path / "sent"), "--home", tmp_path / "remote")
    assert cli.json("sql", query, "--home", tmp_path / "remote")["rows"] == cli.rows(query)
    assert {row[1] for row in cli.rows(query)} == {"done", "crashed"}


@pytest.mark.parametrize("is_spanbook", [True, False])
def test_long_open_spans_go_only_to_a_spanbook_collector(receiver, monkeypatch, is_spanbook):
    monkeypatch.setattr(span_buffer, "LONG_OPEN_SECONDS", 0)
    receiver.headers = {"Spanbook-Version": "1"} if is_spanbook else {}
    spanbook.init("slow")
    with spanbook.span("thinking"):
        for _ in range(3):
            assert spanbook.flush(30)
    assert spanbook.flush(30)
    assert [bool(span.end_time_unix_nano) for span in receiver.spans()] == [False, True][not is_spanbook :]


def test_a_model_call_that_its_client_retries_is_sent_once(receiver):
    spanbook.init("retrying")
    with spanbook.run("r"):
        with spanbook.llm("m") as call:
            call.set({"spanbook.nearness": 2})
            call.fail("overloaded")
        make_spans(1)
        eventually(receiver.spans)
        # What wire capture writes when the client tries again.
        call.record.status, call.record.revision = "ok", call.record.revision + 1
        call.trace.tracer.journal.append(call.record)
    assert spanbook.flush(30)
    assert [span.status.code for span in receiver.spans()] == [0, 0, 0]


FORKS = """
    import multiprocessing, spanbook
    spanbook.init("forks")

    def work(name):
        with spanbook.span(name):
            pass
        if name == "flushing":
            assert spanbook.flush(60)

    work("parent")
    assert {flush} is False or spanbook.flush(60)
    children = [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in ("flushing", "silent")]
    for child in children:
        child.start()
    for child in children:
        child.join()
        assert child.exitcode == 0
"""


@pytest.mark.parametrize("flush", [False, True])
def test_forked_children_deliver_their_own_spans_and_not_their_parents(receiver, flush):
    run_python(FORKS.format(flush=flush))
    assert receiver.names() == ["flushing", "parent", "silent"]
    assert len({span.span_id for span in receiver.spans()}) == 3


def test_a_file_goes_once_both_ingest_and_delivery_have_read_it(stopped, home, cli, monkeypatch):
    monkeypatch.setattr(writer, "ROTATE_BYTES", 2000)
    spanbook.init("rotating")
    make_spans(100)
    assert cli.rows("SELECT count(*) FROM spans") == [[100]]
    assert len(waiting_files(home)) > 10
    stopped.start()
    make_spans(100)
    assert spanbook.flush(30)
    assert (len(stopped.spans()), len(waiting_files(home))) == (200, 2)
    assert cli.rows("SELECT count(*) FROM spans") == [[200]]
    assert len({path.stat().st_ino for path in home.rglob("*.jsonl")}) == 2


@pytest.mark.slow
def test_memory_and_disk_stay_bounded_and_drops_are_counted(stopped, home, cli, monkeypatch, capfd):
    monkeypatch.setenv("SPANBOOK_QUEUE_MB", "1")
    payload = {f"part {number}": "lorem ipsum " * 200 for number in range(4)}
    spanbook.init("busy")
    make_spans(10, **payload)
    assert not spanbook.flush(0.1)
    tracemalloc.start()
    make_spans(990, **payload)

    def is_under_cap():
        spanbook.flush(0.05)
        return sum(path.stat().st_size for path in home.glob("journal/*.jsonl")) <= 2**20

    eventually(lambda: spanbook.dropped() and is_under_cap())
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 3 * 2**20
    assert "queue is full" in capfd.readouterr().err

    stopped.start()
    eventually(lambda: len(stopped.spans()) + spanbook.dropped() >= 1000 and stopped.logs())
    spanbook.flush(30)
    dropped_logs = len(stopped.spans()) + spanbook.dropped() - 1000
    assert 0 <= dropped_logs < 100
    assert stopped.logs()[-1].attributes[0].value.int_value == spanbook.dropped()
    assert cli.json("check")["lost_records"] + 2 * cli.rows("SELECT count(*) FROM spans")[0][0] >= 1990


@pytest.mark.slow
@pytest.mark.parametrize("is_up", [True, False], ids=["collector up", "collector down"])
def test_ten_thousand_runs_of_ten_kilobytes_leave_nothing_in_memory(is_up, stopped):
    def held_after(runs):
        for number in range(runs):
            with spanbook.run("r", request=f"{number} " + "lorem ipsum " * 850):
                pass
        assert spanbook.flush(120 if is_up else 0.1) is is_up
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    if is_up:
        stopped.start()
    spanbook.init("busy")
    held_after(1000)
    tracemalloc.start()
    try:
        assert held_after(9000) < 9000 * 10_000 / 10
    finally:
        tracemalloc.stop()
    assert (spanbook.dropped(), len(stopped.spans())) == (0, 10_000 * is_up)


def test_at_the_cap_delivered_files_go_first(receiver, home, monkeypatch):
    monkeypatch.setenv("SPANBOOK_QUEUE_MB", "1")
    spanbook.init("container")
    for _ in range(10):
        make_spans(40, text="lorem ipsum " * 300)
        assert spanbook.flush(30)
    assert len(receiver.spans()) == 400
    assert sum(path.stat().st_size for path in home.glob("journal/*.jsonl")) < 1.1 * 2**20


@pytest.mark.slow
def test_a_second_init_still_delivers_the_spans_that_the_first_began(receiver):
    spanbook.init("first")
    first = weakref.ref(process.active.exporter)
    early = spanbook.span("early").start()
    spanbook.init("second")
    early.end()
    del early
    make_spans(1, "late")
    eventually(lambda: receiver.names() == ["early", "late"])
    eventually(lambda: gc.collect() >= 0 and first() is None)


def test_a_capture_delivers_nothing(receiver, captured):
    make_spans(1)
    assert spanbook.flush(30)
    assert receiver.requests == []
