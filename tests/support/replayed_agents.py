"""The agents on real frameworks that are recorded once and replayed many times."""

import sys
from pathlib import Path

from support.model_server import Turn

_FOLDER = Path(__file__).parents[1] / "replay" / "agents"
NAMES = ("openai", "anthropic", "openai_agents", "pydantic_ai", "langgraph", "mcp", "botocore")
MODES = ("whole", "stream")
ANSWER = "Sent to planted.person@example.org today."


def command_for(name, mode):
    return [sys.executable, str(_FOLDER / f"on_{name}.py"), mode]


def turns():
    """One rate limit, two tools in parallel, then an answer that repeats the address."""
    tools = [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})]
    return [Turn(status=429), Turn(tools=tools), Turn(text=ANSWER)]
