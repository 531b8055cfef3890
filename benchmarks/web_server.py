"""A web server under `spanbook run`: whether its bill stays exact and its memory flat over many model calls."""

import json
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

from harness import (
    SPANBOOK,
    Row,
    argument_parser,
    free_port,
    memory_rows,
    print_rows,
    resident_megabytes,
    scratch_home,
    timed,
)

_INPUT_TOKENS, _OUTPUT_TOKENS = 100, 7
# The model is a second port of the same process, so that the calls are real HTTP and the load stays small.
_APP = """
import json, socket, threading, urllib3
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

def answer(listener):
    connection, _ = listener.accept()
    lines = connection.makefile("rb")
    for number, _ in enumerate(line for line in lines if line.startswith(b"{")):
        choice = {"message": {"role": "assistant", "content": "Yes"}, "finish_reason": "stop"}
        usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT}
        body = json.dumps({"id": f"chat-{number}", "model": "gpt-4o", "choices": [choice], "usage": usage}).encode()
        connection.sendall(b"HTTP/1.1 200 OK\\r\\ncontent-length: %d\\r\\n\\r\\n%b" % (len(body), body))

listener = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=answer, args=(listener,), daemon=True).start()
model = urllib3.HTTPConnectionPool(*listener.getsockname(), headers={"content-type": "application/json"})
question = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}).encode() + b"\\n"

async def chat(request):
    for _ in range(request.path_params["calls"]):
        model.urlopen("POST", "/v1/chat/completions", body=question)
    return Response("ok")

app = Starlette(routes=[Route("/chat/{calls:int}", chat)])
""".replace("INPUT", str(_INPUT_TOKENS)).replace("OUTPUT", str(_OUTPUT_TOKENS))


def connect(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    for _ in range(600):
        try:
            connection.connect()
            return connection
        except ConnectionRefusedError:
            time.sleep(0.1)
    sys.exit("the server did not start")


def load_server(environment, requests, calls_each):
    """Return the megabytes of the launcher and the server together, after a fifth of the requests and after all."""
    Path(environment["HOME"], "app.py").write_text(_APP)
    port, megabytes = free_port(), []
    uvicorn = [sys.executable, "-m", "uvicorn", "app:app", "--port", str(port), "--log-level", "error"]
    with subprocess.Popen([*SPANBOOK, "run", "--", *uvicorn], env=environment, cwd=environment["HOME"]) as server:
        try:
            connection = connect(port)
            for number in range(1, requests + 1):
                connection.request("GET", f"/chat/{calls_each}")
                connection.getresponse().read()
                if number in (requests // 5, requests):
                    megabytes.append(resident_megabytes(server.pid))
            connection.close()
        finally:
            server.terminate()
    return megabytes


def rows(calls, calls_each):
    requests = calls // calls_each
    calls = requests * calls_each
    with scratch_home() as environment:
        early, late = load_server(environment, requests, calls_each)
        yield from memory_rows(f"Server's megabytes after {calls:,} calls", late, early, "after a fifth")
        query = "SELECT count(*), sum(llm_calls), sum(uncached_input), sum(output), sum(cost_nanos) FROM runs"
        [found] = json.loads(timed([*SPANBOOK, "sql", "--json", query], environment).output)["rows"]
    # gpt-4o's list price is $2.50 and $10 for a million tokens.
    nanos = calls * (_INPUT_TOKENS * 2500 + _OUTPUT_TOKENS * 10_000)
    expected = (requests, calls, calls * _INPUT_TOKENS, calls * _OUTPUT_TOKENS, nanos)
    titles = ("runs", "calls", "input tokens", "output tokens", "nanodollars")
    for title, ours, sent in zip(titles, found, expected, strict=True):
        yield Row(f"Error in {title}", abs(ours - sent), sent, "expected", share=0)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--calls", type=int, default=250_000)
    parser.add_argument("--calls-each", type=int, default=10, help="the calls that one request makes")
    options = parser.parse_args()
    print_rows(rows(options.calls, options.calls_each))
