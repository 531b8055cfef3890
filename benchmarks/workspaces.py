"""What keys and workspaces cost a server: CPU to check a key, the time until a revoked one fails, and memory.

    python benchmarks/workspaces.py [WORKSPACES]

The check is timed in this process, and set against the CPU that the server's two processes take for one request.
For the memory, `default` and then each workspace is sent some runs and read once, and the server idles for 45 seconds.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import shapes
from harness import argument_parser, resident_megabytes, scratch_home, watched_memory

from spanbook.features.keys.managing import create_key, revoke_key
from spanbook.interfaces.http.auth import Auth
from spanbook.interfaces.http.callers import Callers
from spanbook.otlp.encode import traces_request
from spanbook.settings import Settings, in_workspace

REQUESTS, CHECKS, IDLE_SECONDS = 100, 200_000, 45


def ask(url, key, body=None):
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/x-protobuf"}
    try:
        with urlopen(Request(url, body, headers)) as response:
            return response.status
    except HTTPError as error:
        return error.code


def batch(size, seed):
    return traces_request(list(shapes.ordinary(size, seed))).SerializeToString()


def cpu_seconds(pid):
    """Of a process and its children."""
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


async def check_seconds(settings, key):
    callers = Callers(settings, Auth(settings, "127.0.0.1"))
    await callers.sender_workspace(f"Bearer {key}")
    began = time.process_time()
    for _ in range(CHECKS):
        await callers.sender_workspace(f"Bearer {key}")
    return (time.process_time() - began) / CHECKS


def measure(server, url, settings, count):
    def new_key(workspace):
        return create_key(in_workspace(settings, workspace), "benchmark", "admin", None, None, (), None).key

    def use(key):
        assert (ask(f"{url}/v1/traces", key, batch(44, key)), ask(f"{url}/runs", key)) == (200, 200)

    use(own := new_key("default"))
    before = resident_megabytes(server.pid)
    keys = [new_key(f"team-{number}") for number in range(count)]
    with watched_memory(server.pid) as samples:
        for key in keys:
            use(key)
    time.sleep(IDLE_SECONDS)
    added = resident_megabytes(server.pid) - before
    print(f"{count} idle workspaces add {added:.0f} MB to {before:.0f}; in use, {max(samples) - before:.0f}")

    check = asyncio.run(check_seconds(settings, own))
    for size in (512, 11):
        bodies, began = [batch(size, f"{size} {number}") for number in range(REQUESTS)], cpu_seconds(server.pid)
        assert {*(ask(f"{url}/v1/traces", own, body) for body in bodies), ask(f"{url}/api/fields", own)} == {200}
        share = check * REQUESTS / (cpu_seconds(server.pid) - began)
        print(f"Checking a key takes {check * 1e6:.1f} µs, which is {share:.3%} of a request of {size} spans")

    revoke_key(settings, "benchmark")
    began = time.monotonic()
    while ask(f"{url}/v1/traces", own, b"") == 200:
        time.sleep(0.05)
    print(f"A revoked key was refused after {time.monotonic() - began:.1f} s")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("workspaces", type=int, nargs="?", default=100)
    count = parser.parse_args().workspaces
    command = [sys.executable, "-m", "spanbook", "serve", "--json", "--port", "0", "--no-grpc"]
    with scratch_home() as environment, subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
        try:
            url = json.loads(server.stdout.readline())["http"]
            measure(server, url, Settings(home=environment["SPANBOOK_HOME"]), count)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
