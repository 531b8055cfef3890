"""Record a program and replay it, as a user would."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

from support.wire import traced

# `ask` makes one model call without a client library, which would take long to import.
PRELUDE = """
import asyncio, json, os, sys
import httpx2, spanbook
URL = os.environ["MODEL_URL"] + "/v1/chat/completions"
client = httpx2.Client(verify=False, timeout=120)
def body(text, **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}] if isinstance(text, str) else text, **more}
def ask(text):
    return client.post(URL, json=body(text)).raise_for_status().json()["choices"][0]["message"]["content"]
async def ask_async(text):
    async with httpx2.AsyncClient(verify=False, timeout=120) as client:
        return (await client.post(URL, json=body(text))).json()["choices"][0]["message"]["content"]
"""


@dataclass
class Replayed:
    result: dict
    # What the program printed.
    output: str

    @property
    def stop(self):
        return self.result["stop"]


def program(source, name="agent.py"):
    with open(name, "w", encoding="utf-8") as file:
        file.write(PRELUDE + textwrap.dedent(source))
    return [sys.executable, name]


def record(command, code=0):
    """Returns what the program printed."""
    return traced(*command, flags=["--record"], code=code).stdout


def replay(cli, command, *arguments, status="replayed"):
    outcome = cli("replay", *arguments, "--json", "--", *command, code=int(status != "replayed"))
    result = json.loads(outcome.out)
    assert (result["status"], result["tools_executed"]) == (status, 0), outcome
    return Replayed(result, outcome.err)


def run_with_switch(command):
    """For a program that calls `init` itself."""
    finished = subprocess.run(command, env=os.environ | {"SPANBOOK_RECORD": "1"}, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout
