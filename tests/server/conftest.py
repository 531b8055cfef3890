import pytest
from support.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared, so each test uses trace ids of its own."""
    with Server(tmp_path_factory.mktemp("server") / "store", grpc=True, TZ="Asia/Seoul") as running:
        yield running
    assert (running.process.returncode, running.errors()) == (0, "")
