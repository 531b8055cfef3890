"""An agent behind a real web server, as a program: SERVER HOW. It prints its port, and serves until /stop.

For `/?user=NAME` it plants NAME's text before, in and after the run, and in work that the run leaves behind.
"""

import asyncio
import contextlib
import logging
import os
import queue
import socket
import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx2

import spanbook

URL = os.environ["MODEL_URL"]
client = httpx2.Client(verify=False, timeout=120)
logger = logging.Logger("shop")
logger.addHandler(spanbook.logging_handler())
jobs, workers = queue.Queue(), []


def ask(text):
    client.post(f"{URL}/v1/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": text}]})


def fetch(text):
    with contextlib.suppress(httpx2.HTTPError):
        client.get(f"{URL}/profile", params={"of": text})


def work_for_everyone():
    while True:
        ask(jobs.get())
        jobs.task_done()


def later(ended, user):
    ended.wait()
    fetch(f"{user}-late-fetch")
    with spanbook.step("summary", attributes={"note": f"{user}-late-attribute"}):
        ask(f"{user}-late-call")


def answer(user):
    """Returns the reply's generator."""
    fetch(f"{user}-before")
    ended = threading.Event()
    with spanbook.run("chat", user=f"{user}@example.org", session=f"talk-{user}"):
        ask(f"{user}-inside")
        (background := threading.Thread(target=later, args=(ended, user))).start()
        if "queue" in sys.argv and not workers:
            workers.append(threading.Thread(target=work_for_everyone, daemon=True))
            workers[0].start()
    ended.set()

    def reply():
        ask(f"{user}-streamed")
        if workers:
            jobs.put(f"{user}-queued")
            jobs.join()
        background.join()
        yield b"ok"

    return reply()


def listening():
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    return listener


def threaded():
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            user = parse_qs(urlsplit(self.path).query).get("user", [""])[0]
            body = b"".join(answer(user)) if user else b"ok"
            logger.info("answered %s", f"{user}-log")
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n" + body)
            if not user:
                self.server.shutdown()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever(0.01)


def unknown():
    """Nothing tells Spanbook where one request ends and the next begins."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                if line.startswith(b"GET"):
                    user = line.decode().split()[1].partition("=")[2]
                elif line == b"\r\n":
                    body = b"".join(answer(user)) if user else b"ok"
                    self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n" + body)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_address[1], flush=True)
        server.handle_request()


def starlette():
    import uvicorn
    from starlette.applications import Starlette
    from starlette.background import BackgroundTask
    from starlette.responses import Response, StreamingResponse
    from starlette.routing import Route

    def in_a_thread(request):
        user = request.query_params["user"]
        return StreamingResponse(answer(user), background=BackgroundTask(ask, f"{user}-background"))

    async def on_the_loop(request):
        user = request.query_params["user"]
        await asyncio.gather(asyncio.to_thread(fetch, f"{user}-before"))

        async def late():
            ask(f"{user}-late-call")

        with spanbook.run("chat", user=f"{user}@example.org", session=f"talk-{user}"):
            ask(f"{user}-inside")
            task = asyncio.create_task(late())

        async def reply():
            ask(f"{user}-streamed")
            await task
            yield b"ok"

        return StreamingResponse(reply(), background=BackgroundTask(ask, f"{user}-background"))

    def stop(request):
        server.should_exit = True
        return Response("ok")

    app = Starlette(routes=[Route("/", in_a_thread if "sync" in sys.argv else on_the_loop), Route("/stop", stop)])
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    server.run([listening()])


def aiohttp():
    from aiohttp import web

    async def chat(request):
        return web.Response(body=b"".join(answer(request.query["user"])))

    async def stop(request):
        asyncio.get_running_loop().call_later(0.05, sys.exit)
        return web.Response(text="ok")

    app = web.Application()
    app.add_routes([web.get("/", chat), web.get("/stop", stop)])
    web.run_app(app, sock=listening(), print=None)


if __name__ == "__main__":
    if "init" in sys.argv:
        spanbook.init("shop", record=True)
    globals()[sys.argv[1]]()
