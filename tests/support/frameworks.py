"""Run programs on the real frameworks, which are kept from reaching anything but the scripted model."""

import importlib.util
import os
import sys
import textwrap
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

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


class RefusingProxy(ThreadingTCPServer):
    """Takes the requests for every host but this one, and only notes them."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Refusal)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.refused = []


class _Refusal(StreamRequestHandler):
    def handle(self):
        self.server.refused.append(self.rfile.readline())
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
