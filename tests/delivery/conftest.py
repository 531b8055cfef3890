import ssl
import subprocess

import pytest
from support.receiver import Receiver

import spanbook
from spanbook.sdk.export import exporter, sender


@pytest.fixture
def stopped(monkeypatch):
    """A receiver that refuses connections until it is started. It is the endpoint."""
    receiver = Receiver()
    monkeypatch.setenv("SPANBOOK_ENDPOINT", receiver.url)
    monkeypatch.setenv("SPANBOOK_EXIT_SECONDS", "20")
    monkeypatch.setattr(exporter, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(sender, "_FIRST_BACK_OFF_SECONDS", 0.02)
    yield receiver
    spanbook.shutdown()
    receiver.close()


@pytest.fixture
def tls():
    """A server's context for 127.0.0.1 and collector.test. Its files are `cert` and `key`, in the current folder."""
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    names = "subjectAltName=IP:127.0.0.1,DNS:collector.test"
    subprocess.run([*make.split(), "-addext", names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    return context


@pytest.fixture
def receiver(stopped):
    return stopped.start()
