import pytest
from support.receiver import Receiver

import spanbook
from spanbook.delivery import courier, sender


@pytest.fixture
def stopped(monkeypatch):
    """A receiver that refuses connections until it is started. It is the endpoint."""
    receiver = Receiver()
    monkeypatch.setenv("SPANBOOK_ENDPOINT", receiver.url)
    monkeypatch.setenv("SPANBOOK_EXIT_SECONDS", "20")
    monkeypatch.setattr(courier, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(sender, "_FIRST_BACK_OFF_SECONDS", 0.02)
    yield receiver
    spanbook.shutdown()
    receiver.close()


@pytest.fixture
def receiver(stopped):
    return stopped.start()
