"""Run programs on the real frameworks, which are kept from reaching anything but the scripted model."""

import importlib.util
import os
import sys
import textwrap
import threading
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from support.cli import codes
from support.model_server import Turn

# What each framework would otherwise fetch or send by itself.
OFFLINE = {
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "true",
    "LITELLM_LOCAL_BLOG_POSTS": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "true",
    "LITELLM_OFFLINE_MODE": "true",
}
# These are in the `frameworks` extra. The others are in tests/frameworks/requirements.txt.
_IN_THE_EXTRA = ("LangGraph", "OpenAI Agents SDK", "Pydantic AI")
_WEATHER = '''
def weather(city: str) -> str:
    """Tell the weather in a city.

    Args:
        city: The city's name.
    """
    return {"Oslo": "Sunny in Oslo"}[city]
'''


def command_for(framework, source):
    """Save a program, and return the command that runs it in the environment that has its framework."""
    if framework in _IN_THE_EXTRA:
        python = sys.executable
        if importlib.util.find_spec("langgraph") is None:
            pytest.skip("needs the `frameworks` extra")
    elif not (python := os.environ.get("TEST_FRAMEWORKS_PYTHON")):
        pytest.skip("needs the environment that .ci/setup/frameworks.sh installs")
    Path("agent.py").write_text(textwrap.dedent(source))
    return [python, "agent.py"]


def program(framework, source):
    """Like `command_for`, for a program that is given the function `weather`, which raises for any city but Oslo."""
    return command_for(framework, _WEATHER + textwrap.dedent(source))


def ask(name, **arguments):
    return Turn(text="", tools=[(name, arguments)])


def findings(cli):
    # A loaded machine can stall anywhere.
    return set(codes(cli.json("digest"))) - {"unexplained_time"}


def outline_of(cli):
    """The spans under the only run, as indented lines. Inferred tools are left out."""
    spans = cli.rows(
        "SELECT span_id, parent_id, name, status FROM spans "
        """WHERE (attributes ->> '$."spanbook.tool.inferred"') IS NULL ORDER BY start_ns"""
    )

    def under(parent, depth):
        for span_id, parent_id, name, status in spans:
            if parent_id == parent:
                yield "  " * depth + name.removesuffix(" gpt-4.1") + " failed" * (status == "error")
                yield from under(span_id, depth + 1)

    return list(under(spans[0][0], 0))


class RefusingProxy(ThreadingTCPServer):
    """Takes the requests for every host but this one, and only notes them."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Refusal)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.refused = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Refusal(StreamRequestHandler):
    def handle(self):
        self.server.refused.append(self.rfile.readline())
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
