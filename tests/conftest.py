import os
from collections import Counter
from functools import cache

import pytest
from hypothesis import HealthCheck, settings
from support.cli import Cli
from support.clickhouse import clickhouse, clickhouse_server  # noqa: F401
from support.corpus import CORPUS
from support.effort import IN_CI
from support.model_server import ModelServer
from support.postgres import each_control, postgres, postgres_server  # noqa: F401

import spanbook
import spanbook.interfaces.cli.main
import spanbook.testing

_STARTING_ENVIRONMENT = dict(os.environ)
_CODING_AGENT_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "OPENCODE_DB")
_CODING_AGENT_VARIABLES += ("COPILOT_HOME", "PI_CODING_AGENT_DIR", "QWEN_", "OPENCLAW_", "KIMI_")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# The tests run thousands of commands, and building the parser is a good part of a short one.
spanbook.interfaces.cli.main.build_parser = cache(spanbook.interfaces.cli.main.build_parser)


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    """No test sees the real home folder, settings or store."""
    for name in list(os.environ):
        if name.startswith(("SPANBOOK_", "OTEL_", "XDG_", *_CODING_AGENT_VARIABLES)):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / "store"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    yield
    spanbook.shutdown()


@pytest.fixture
def home(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def cli(capfd):
    return Cli(capfd)


@pytest.fixture
def captured():
    with spanbook.testing.capture() as capture:
        yield capture


@pytest.fixture
def model(monkeypatch):
    """A scripted model server, which every client library is pointed at."""
    with ModelServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus is absent; see docs/contributing.md")
    return CORPUS


def pytest_collection_modifyitems(config, items):
    cases_seen = Counter()
    for item in items:
        if item.get_closest_marker("mostly_slow"):
            if cases_seen[item.function] % 4:
                item.add_marker("slow")
            cases_seen[item.function] += 1
    # A skip would fail in CI, and a contributor cannot install the corpus.
    if IN_CI and not CORPUS.is_dir():
        config.hook.pytest_deselected(items=[each for each in items if "corpus" in each.fixturenames])
        items[:] = [each for each in items if "corpus" not in each.fixturenames]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow tests, as CI does")


def pytest_configure():
    if os.environ.get("SPANBOOK_TEST_CORPUS") and not CORPUS.is_dir():
        raise pytest.UsageError(f"SPANBOOK_TEST_CORPUS names {CORPUS}, which is not a folder")


def pytest_terminal_summary(terminalreporter):
    if IN_CI and not CORPUS.is_dir():
        terminalreporter.write_line("The corpus is absent, so its tests were not run; see docs/contributing.md.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not (IN_CI or item.config.getoption("slow")):
        pytest.skip("slow; give --slow to run it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips_in_ci((yield))


def _fail_skips_in_ci(report):
    if IN_CI and report.skipped:
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def installer_environment():
    """For pip alone, which needs the real home folder to find its index and cache."""
    return _STARTING_ENVIRONMENT
