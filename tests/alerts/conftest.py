import pytest
from support.alerting import SECRET, Inbox

from spanbook.settings import load_settings
from spanbook.storage.store import Store


@pytest.fixture
def store():
    return Store(load_settings())


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    with Inbox() as running:
        yield running
