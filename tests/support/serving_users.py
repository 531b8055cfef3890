"""Send several users' requests to one of the servers in web_agents.py, over one connection."""

import os
import re
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

from support.model_server import ModelServer
from support.wire import SPANBOOK_RUN

USERS = ("ann", "bob", "cyd")


def serve_users(server, *options):
    """With the option `init`, the program records by itself, and otherwise under `spanbook run`."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("web_agents.py")), server, *options]
    command = command if "init" in options else [*SPANBOOK_RUN, "--record", "--", *command]
    with ModelServer() as model:
        environment = os.environ | model.environment()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as program:
            try:
                connection = HTTPConnection("127.0.0.1", int(program.stdout.readline()), timeout=60)
                for path in (*(f"/?user={user}" for user in USERS), "/stop"):
                    connection.request("GET", path)
                    assert connection.getresponse().read() == b"ok"
                connection.close()
                program.wait(60)
            finally:
                program.terminate()
    assert program.returncode == 0


def planted(text, user):
    return set(re.findall(rf"\b{user}-([a-z-]+)", text))
