"""The pytest plugin. Every session loads it, so it imports nothing more until a test has the marker."""

from collections.abc import Generator

import pytest

MARKER = "spanbook_replay"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("spanbook").addoption(
        "--spanbook-record", action="store_true", help=f"run the tests marked {MARKER} live, and record them again"
    )
    parser.getgroup("spanbook").addoption(
        "--spanbook-live",
        action="store_true",
        help="replay them up to the first difference, go on with the real model, and record that",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}(path=None, allow_write=()): serve the test's inputs from a recording")


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if (marker := item.get_closest_marker(MARKER)) is None:
        return (yield)
    from spanbook.replay.playback.marked_test import replay_or_record

    with replay_or_record(item, *marker.args, **marker.kwargs):
        return (yield)
