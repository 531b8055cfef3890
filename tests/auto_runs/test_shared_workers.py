"""A worker that one request started, and that serves others too, puts none of their calls in that request's run."""

from pathlib import Path

import pytest
from support.leaks import stored_text
from support.web_servers import runs_by_models, serving, wait_until
from support.wire import SPANBOOK_RUN

pytestmark = pytest.mark.slow
pytest.importorskip("fakeredis", reason="needs the `frameworks` extra")

APP = """
import asyncio, collections, contextlib, functools, queue, threading, time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
import fakeredis, spanbook, web_apps

app, answered, tasks, over = FastAPI(), set(), [], asyncio.Event()

@app.middleware("http")
async def in_a_task_of_its_own(request, call_next):
    return await call_next(request)

def ask(who):
    body = web_apps.question(who) | {"messages": [{"role": "user", "content": who + " asks in private"}]}
    web_apps.client.post(web_apps.URL, json=body)
    answered.add(who)

def in_thread(jobs):
    def work():
        while True:
            who = jobs.get()
            spanbook.label(user=who)
            ask(who)
    threading.Thread(target=work, daemon=True).start()
    return jobs.put_nowait

def in_task(take):
    jobs = asyncio.Queue()
    async def work():
        while True:
            await asyncio.to_thread(ask, await take(jobs))
    tasks.append(asyncio.create_task(work()))
    return jobs.put_nowait

async def poll(jobs):
    while jobs.empty():
        await asyncio.sleep(0.01)
    return jobs.get_nowait()

def in_callback(pool):
    def submit(who):
        may_end = threading.Event()
        pool.submit(may_end.wait).add_done_callback(lambda future: ask(who))
        may_end.set()
    return submit

class RedisList:
    def __init__(self, client): self.client = client
    def put_nowait(self, who): self.client.lpush("jobs", who)
    def get(self): return self.client.brpop("jobs")[1].decode()

def in_task_from_redis():
    client = fakeredis.FakeAsyncRedis(server=fakeredis.FakeServer(), decode_responses=True)
    async def work():
        while True:
            await asyncio.sleep(0.01)
            if who := await client.lpop("jobs"):
                await asyncio.to_thread(ask, who)
    tasks.append(asyncio.create_task(work()))
    return lambda who: tasks.append(asyncio.create_task(client.rpush("jobs", who)))

WORKERS = {
    "redis": lambda: in_thread(RedisList(fakeredis.FakeRedis(server=fakeredis.FakeServer()))),
    "redis.asyncio": in_task_from_redis,
    "Queue": lambda: in_thread(queue.Queue()),
    "SimpleQueue": lambda: in_thread(SimpleQueue()),
    "PriorityQueue": lambda: in_thread(queue.PriorityQueue()),
    "get": lambda: in_task(asyncio.Queue.get),
    "wait_for": lambda: in_task(lambda jobs: asyncio.wait_for(jobs.get(), 120)),
    "get_nowait": lambda: in_task(poll),
    "callback": lambda: in_callback(ThreadPoolExecutor(1)),
}
worker = functools.cache(lambda kind, around: WORKERS[kind]())
AROUND = {"nothing": contextlib.nullcontext, "step": spanbook.step, "run": lambda: spanbook.run("own")}

@app.get("/ask/{kind}/{around}/{who}")
async def send(kind: str, around: str, who: str):
    spanbook.label(user=who)
    async def body():
        with AROUND[around]():
            worker(kind, around)(who)
            while who not in answered:
                await asyncio.sleep(0.01)
            yield "answered\\n"
            if who.startswith("first"):
                await over.wait()
    return StreamingResponse(body())

@app.get("/over")
async def end(): over.set()

@functools.cache
def unseen_queue(is_labelling):
    jobs = collections.deque()
    def work():
        while True:
            time.sleep(0.01)
            if jobs and over.is_set():
                who = jobs.popleft()
                if is_labelling:
                    spanbook.label(user=who)
                ask(who)
    threading.Thread(target=work, daemon=True).start()
    return jobs

@app.get("/unseen/{around}/{who}")
def send_unseen(around: str, who: str, is_labelling: bool = False):
    spanbook.label(user=who)
    with AROUND[around]():
        unseen_queue(is_labelling).append(who)

@app.get("/job/{who}")
async def leave_a_job(who: str):
    spanbook.label(user=who)
    async def job():
        await over.wait()
        await asyncio.to_thread(ask, who)
    tasks.append(asyncio.create_task(job()))

@app.get("/answered")
def count(): return len(answered)

connections = queue.Queue()

@app.get("/pooled/{who}")
def borrow(who: str):
    try:
        connection = connections.get_nowait()
    except queue.Empty:
        connection = object()
    ask(who)
    connections.put(connection)

shared = fakeredis.FakeRedis()
shared.rpush("tokens", "only")

@app.get("/limited/{who}")
def limited(who: str):
    def work():
        _, token = shared.blpop("tokens")
        ask(who)
        shared.rpush("tokens", token)
    with ThreadPoolExecutor() as pool:
        pool.submit(work).result()

@app.get("/streamed/{who}")
async def stream(who: str):
    pieces = asyncio.Queue()
    async def produce():
        pieces.put_nowait(ask(who))
    tasks.append(asyncio.create_task(produce()))
    await asyncio.wait_for(pieces.get(), 120)
    ask(who)
"""
SERVER = "-m uvicorn shared:app --port PORT"
KINDS = ("Queue", "SimpleQueue", "PriorityQueue", "get", "wait_for", "get_nowait", "callback", "redis", "redis.asyncio")


@pytest.fixture(autouse=True)
def application(model):
    Path("shared.py").write_text(APP)


@pytest.mark.parametrize("around", ["nothing", "step", "run"])
def test_a_worker_leaves_the_request_that_started_it_while_that_still_lasts(around, cli):
    with serving(SERVER) as client:
        firsts = [client.build_request("GET", f"/ask/{kind}/{around}/first-{kind}") for kind in KINDS]
        streams = [client.send(request, stream=True).iter_lines() for request in firsts]
        assert {next(lines) for lines in streams} == {"answered"}
        for kind in KINDS:
            client.get(f"/ask/{kind}/{around}/second-{kind}")
        client.get("/over")
    calls_of_users = cli.rows(
        """SELECT string_agg(spans.name[6:], ' ') FROM traces JOIN spans ON spans.run = traces.run
        WHERE spans.kind = 'llm' AND traces.user IS NOT NULL GROUP BY traces.run"""
    )
    assert sorted(calls_of_users) == sorted([[f"first-{kind}"] for kind in KINDS] + [["second-callback"]])
    assert cli.rows("SELECT count(*) FROM calls") == [[2 * len(KINDS)]]


def test_forget_deletes_what_a_shared_worker_sent_for_a_user(cli, home):
    with serving(SERVER, launcher=(*SPANBOOK_RUN, "--record", "--")) as client:
        first = client.send(client.build_request("GET", "/ask/Queue/step/first"), stream=True).iter_lines()
        next(first)
        client.get("/ask/Queue/step/second")
        client.get("/over")
        assert list(first) == []
    assert "second asks in private" in stored_text(home)
    cli("forget", "--user", "second", "--shared")
    assert "second asks in private" not in stored_text(home)
    assert "first asks in private" in stored_text(home)


def test_a_pool_of_connections_and_a_requests_own_queue_take_nothing_out_of_its_run(cli):
    with serving(SERVER) as client:
        for path in ("/pooled/ann", "/pooled/bob", "/streamed/cyd", "/limited/dee", "/limited/eve"):
            client.get(path)
    pooled, streamed = ("GET /pooled/{who}", "done"), ("GET /streamed/{who}", "done")
    limited = ("GET /limited/{who}", "done")
    assert runs_by_models(cli) == {"ann": pooled, "bob": pooled, "cyd cyd": streamed, "dee": limited, "eve": limited}


def feed_an_unseen_queue(around, query=""):
    with serving(SERVER, launcher=(*SPANBOOK_RUN, "--record", "--")) as client:
        for who in ("first", "second"):
            client.get(f"/unseen/{around}/{who}{query}")
        client.get("/over")
        wait_until(lambda: client.get("/answered").json() == 2)


@pytest.mark.parametrize("around", ["step", "run"])
def test_work_that_outlives_a_request_is_no_users_and_its_text_is_deleted_only_on_request(around, cli, home):
    feed_an_unseen_queue(around)
    with_calls = cli.rows('SELECT name, "user", llm_calls FROM runs WHERE llm_calls > 0')
    assert with_calls == [["GET /unseen/{around}/{who} (background)", None, 2]]
    for who in ("first", "second"):
        assert (
            cli.json("forget", "--user", who, code=1)["unsure"]
            == cli.rows("SELECT run FROM runs WHERE llm_calls > 0")[0]
        )
    assert "second asks in private" in stored_text(home)
    cli("forget", "--user", "second", "--shared")
    assert "second asks in private" not in stored_text(home)


def test_a_worker_is_named_for_users_without_a_run_and_is_the_only_run(cli, home):
    feed_an_unseen_queue("nothing")
    [[background]] = cli.rows("SELECT run FROM runs")
    for who in ("second", "first"):
        assert cli.json("forget", "--user", who, code=1)["unsure"] == [background]
    assert "second asks in private" in stored_text(home)
    cli("forget", background)
    assert "asks in private" not in stored_text(home)


def test_where_each_request_leaves_a_job_a_user_takes_only_their_own(cli, home):
    with serving(SERVER, launcher=(*SPANBOOK_RUN, "--record", "--")) as client:
        for who in ("ann", "bob", "cyd"):
            client.get(f"/job/{who}")
        client.get("/over")
        wait_until(lambda: client.get("/answered").json() == 3)
    assert len(cli.json("forget", "--user", "bob", code=1)["unsure"]) == 2
    text = stored_text(home)
    assert [who for who in ("ann", "bob", "cyd") if f"{who} asks in private" in text] == ["ann", "cyd"]
    root, call = cli.json("show", "last")["spans"]
    assert root["duration_ms"] >= call["duration_ms"] > 0


def test_a_worker_that_names_each_jobs_user_gets_a_run_for_each(cli, home):
    feed_an_unseen_queue("step", "?is_labelling=true")
    assert [cli.total("--user", who)["llm_calls"] for who in ("first", "second")] == [1, 1]
    cli("forget", "--user", "first")
    assert "first asks in private" not in stored_text(home)
    assert "second asks in private" in stored_text(home)


def test_forget_names_the_servers_run_for_a_user_who_has_no_run(cli):
    with serving(SERVER, launcher=(*SPANBOOK_RUN, "--record", "--")) as client:
        for who in ("first", "second"):
            with client.stream("GET", f"/ask/Queue/nothing/{who}") as reply:
                next(reply.iter_lines())
    [[servers]] = cli.rows("SELECT run FROM runs WHERE name = 'uvicorn'")
    assert cli.json("forget", "--user", "second", code=1)["unsure"] == [servers]
