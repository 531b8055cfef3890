"""The manual's TypeScript, with the real npm packages, sending to a real collector."""

import os
import subprocess
from pathlib import Path

import pytest
from support.cli import codes
from support.manual import blocks
from support.model_server import Turn
from support.server import Server

AI_SDK, OPENAI = blocks("docs/frameworks.md", "ts")
RECIPES = {"generateText": AI_SDK, "streamText": AI_SDK.replace("generateText", "streamText"), "openai": OPENAI}
SHOP = """
export async function lookUp({ order }: { order: number }) {
  if (order !== 7) throw new RangeError("no such order");
  return "It has been sent.";
}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not os.environ.get("TEST_TYPESCRIPT"):
        pytest.skip("Node and its packages are absent; .ci/setup/typescript.sh installs them")
    with Server(tmp_path_factory.mktemp("typescript") / "store") as server:
        yield server


@pytest.fixture(params=RECIPES)
def run_recipe(request, server, model, tmp_path):
    """Runs a recipe on some turns and a last answer, and gives the digest of its one run."""

    def run(*turns):
        installed, release = Path(os.environ["TEST_TYPESCRIPT"]), tmp_path.name
        (tmp_path / "node_modules").symlink_to(installed / "node_modules")
        (tmp_path / "package.json").write_text('{"type": "module"}')
        (tmp_path / "agent.ts").write_text(RECIPES[request.param])
        (tmp_path / "shop.ts").write_text(SHOP)
        model.script(*turns)
        environment = os.environ | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "OTEL_RESOURCE_ATTRIBUTES": f"service.version={release}",
        }
        command = [installed / "node/bin/node", "agent.ts"]
        finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert (finished.stdout, finished.stderr) == ("All done.\n", "")
        [listed] = server.api(f"runs?release={release}")["runs"]
        assert "support" in listed["name"]
        return server.api(f"runs/{listed['run']}")

    return run


def looking_up(order):
    return Turn(tools=[("look_up", {"order": order})])


def test_calls_tokens_and_a_failed_tool_are_exact(run_recipe, server):
    digest = run_recipe(looking_up(6), looking_up(7))
    assert [digest[name] for name in ("llm_calls", "tool_calls", "tool_errors", "stop_reason")] == [3, 2, 1, "done"]
    assert [digest["tokens"][name] for name in ("uncached_input", "cache_read", "output")] == [600, 2400, 150]
    assert (digest["cost"]["usd"], codes(digest)) == (0.00072, ["tool_failure"])
    assert not [path for path in server.home.rglob("*") if path.is_file() and b"Where is order" in path.read_bytes()]


def test_a_loop_is_spinning(run_recipe):
    assert "spinning" in codes(run_recipe(*[looking_up(7)] * 5))
