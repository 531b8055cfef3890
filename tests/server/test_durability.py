"""What was acknowledged is there exactly once, and what cannot be kept is not acknowledged."""

import os
import random
import resource
import select
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from support.server import (
    PROTOBUF,
    Server,
    eventually,
    export_by_grpc,
    free_port,
    new_trace,
    protobuf,
    request,
    with_limits,
)
from support.spans import healthy_run

from spanbook.files import locked
from spanbook.journal.format import VERSION, Header
from spanbook.journal.synced import SyncedJournal
from spanbook.settings import load_settings
from spanbook.storage.store import Store


def test_an_append_is_done_only_after_a_sync_and_waiting_ones_share_the_next(tmp_path, monkeypatch):
    journal = SyncedJournal(str(tmp_path), Header(VERSION, {}, "", "otlp"), "embedded")
    journal.append([b"0\n"]).result()
    syncing, may_finish, sizes = threading.Event(), threading.Event(), []

    def slow_sync(descriptor):
        sizes.append(os.fstat(descriptor).st_size)
        syncing.set()
        may_finish.wait(60)

    monkeypatch.setattr(os, "fsync", slow_sync)
    appends = [journal.append([b"1\n"])]
    assert syncing.wait(60)
    appends += [journal.append([b"2\n"]) for _ in range(9)]
    assert not any(each.done() for each in appends)
    may_finish.set()
    journal.close()
    assert all(each.done() for each in appends)
    assert sizes == [sizes[0], sizes[0] + 18]


@pytest.mark.slow
def test_a_batch_sent_again_after_a_kill_counts_once(home):
    with Server(home) as server:
        server.send(healthy_run())
        worker = os.pidfd_open(server.worker_id())
        server.process.kill()
    assert select.select([worker], [], [], 60)[0], "the ingest process outlived its server"
    with Server(home) as server:
        assert server.api("runs/last")["spans"] == 5
        server.send(healthy_run())
        [total] = server.api("stats")["groups"]
        assert (total["spans"], total["cost"]["usd"]) == (5, 0.000112)
        assert os.listdir(home / "journal") == []


@pytest.mark.slow
def test_a_full_disk_gets_503_and_the_retry_is_whole(home):
    with Server(home) as server:
        server.send(healthy_run(new_trace()))
        batch = protobuf([span for _ in range(20) for span in healthy_run(new_trace())])
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (9000, resource.RLIM_INFINITY))
        answer = server.post(batch)
        assert (answer.status, answer.headers["Retry-After"], b"cannot write" in answer.body) == (503, "1", True)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        assert server.post(batch).status == 200
        assert server.api("stats")["groups"][0]["spans"] == 105


@pytest.mark.slow
def test_it_keeps_disk_in_hand_for_ingest(home):
    with Server(home, program=with_limits(SPARE_DISK_BYTES=2**60)) as server:
        answer = server.post(protobuf(healthy_run()))
        assert (answer.status, b"disk is full" in answer.body, server.request("GET", "/healthz").status) == (
            503,
            True,
            503,
        )


@pytest.mark.slow
def test_when_behind_it_asks_senders_back_and_it_outlives_its_ingest_process(home):
    with Server(home, grpc=True, program=with_limits(BACKLOG_BYTES=100)) as server:
        server.api("runs")
        with locked(home / "write.lock"):
            server.send(healthy_run(new_trace()))
            answer = server.post(body := protobuf(healthy_run(new_trace())))
            assert (answer.status, answer.headers["Retry-After"], b"behind" in answer.body) == (503, "1", True)
            with pytest.raises(grpc.RpcError) as refused:
                export_by_grpc(server, body)
            os.kill(server.worker_id(), signal.SIGKILL)
        retry = RetryInfo()
        Status.FromString(dict(refused.value.trailing_metadata())["grpc-status-details-bin"]).details[0].Unpack(retry)
        assert (refused.value.code(), retry.retry_delay.seconds) == (grpc.StatusCode.UNAVAILABLE, 1)
        eventually(lambda: server.post(body).status == 200)
        assert server.api("runs")["total"] == 2


@pytest.mark.slow
def test_bodies_on_their_way_are_bounded_and_a_stalled_one_is_let_go(home):
    with Server(home, program=with_limits(IN_FLIGHT_BYTES=10_000, BODY_SECONDS=1)) as server:
        assert b"busy" in server.post(bytes(10_001)).body
        stalled = server.post(bytes(9_999), content_length="10000")
        assert (stalled.status, b"did not arrive" in stalled.body) == (503, True)
        eventually(lambda: server.post(protobuf(healthy_run())).status == 200)


@pytest.mark.slow
def test_killed_fifty_times_under_load_it_keeps_each_acknowledged_span_once(home, cli):
    port, chance, finished, acknowledged = free_port(), random.Random(5), threading.Event(), []

    def deliver(spans):
        body = protobuf(spans)
        while not finished.is_set():
            with suppress(OSError, HTTPException):
                if request(port, "POST", "/v1/traces", body, content_type=PROTOBUF).status == 200:
                    acknowledged.extend((span.trace_id, span.span_id) for span in spans)
                    return
            time.sleep(0.02)

    def send():
        while not finished.is_set() and len(acknowledged) < 2_000_000:
            # Each run is split over two requests, so that a kill can fall between them.
            spans = [span for _ in range(10) for span in healthy_run(new_trace())]
            deliver(spans[1::2])
            deliver(spans[::2])
            time.sleep(0.02)

    with ThreadPoolExecutor(3) as pool:
        senders = [pool.submit(send) for _ in range(3)]
        try:
            for round_number in range(50):
                with Server(home, port=port) as server:
                    goal = len(acknowledged) + 200
                    eventually(lambda goal=goal: len(acknowledged) >= goal)
                    if round_number % 2:
                        # A read starts an ingest, which the kill then meets at a random point.
                        threading.Thread(target=read_quietly, args=[server]).start()
                    time.sleep(chance.uniform(0, 0.5))
                    (os.killpg if round_number % 5 else os.kill)(server.process.pid, signal.SIGKILL)
        finally:
            finished.set()
    assert [sender.result() for sender in senders] == [None] * 3
    cli("runs")
    with Store(load_settings()).read() as snapshot:
        stored = Counter(snapshot.rows("SELECT trace_id, span_id FROM spans"))
        [(calls, cost)] = snapshot.rows("SELECT sum(llm_calls), sum(cost_nanos) FROM runs")
        assert snapshot.rows("SELECT count(*) * 56000 FROM spans WHERE kind = 'llm'") == [(cost,)]
    assert set(stored.values()) == {1}
    assert set(acknowledged) - stored.keys() == set()
    # Only a request that was on its way at the very end may be stored without having been acknowledged.
    assert len(stored) - len(acknowledged) <= 3 * 25
    print(f"{len(acknowledged):,} spans acknowledged, {len(stored):,} stored, {calls:,} model calls")


def read_quietly(server):
    with suppress(OSError, HTTPException):
        server.read("/api/runs")


@pytest.mark.slow
def test_a_request_that_a_stop_cuts_off_is_asked_back(home):
    with Server(home) as server, closing(HTTPConnection("127.0.0.1", server.port, timeout=120)) as slow:
        slow.request("POST", "/v1/traces", b"{", {"content-type": "application/json", "content-length": "100"})
        server.request("GET", "/healthz")
        assert (server.stop(), slow.getresponse().status) == (0, 503)
    assert "Traceback" not in server.errors()


@pytest.mark.slow
def test_silent_connections_that_take_every_descriptor_are_let_go(home):
    flag, source = with_limits(IDLE_SECONDS=1)
    few = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))"
    with Server(home, program=(flag, f"{few}; {source}")) as server, ExitStack() as held:
        silent = [held.enter_context(socket.create_connection(("127.0.0.1", server.port), 30)) for _ in range(120)]
        silent[0].sendall(b"POST /v1/tra")
        assert [each.recv(1) for each in silent] == [b""] * 120
        server.send(healthy_run())
    assert "Traceback" not in server.errors()


@pytest.mark.slow
def test_a_stalled_form_or_api_request_is_let_go_too(home):
    with Server(home, program=with_limits(BODY_SECONDS=0.2)) as server:
        headers = {"content_type": "application/json", "authorization": f"Bearer {server.token}"}
        for path in ("/forms/verdict", "/api/gate"):
            stalled = server.request("POST", path, b"{", content_length="9", **headers)
            assert (stalled.status, b"did not arrive" in stalled.body) == (503, True)
