"""PostgreSQL on loopback, and a fixture that runs a test on both kinds of control database."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid

import psycopg
import pytest

from support.server import free_port

PROGRAMS = os.environ.get("TEST_POSTGRES")


@pytest.fixture(scope="session")
def postgres_server():
    if not PROGRAMS:
        pytest.skip("TEST_POSTGRES does not name the folder of PostgreSQL's programs")
    # PostgreSQL refuses to run as root, and pytest's own folders are private.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        subprocess.run(
            [f"{PROGRAMS}/initdb", "-NU", "test", "-A", "trust", "-E", "UTF8", "data"], check=True, **options
        )
        port = free_port()
        command = [f"{PROGRAMS}/postgres", "-FD", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
            try:
                while subprocess.run([f"{PROGRAMS}/pg_isready", "-qh", "127.0.0.1", "-p", str(port)]).returncode:
                    assert process.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.05)
                yield f"postgresql://test@127.0.0.1:{port}"
            finally:
                process.send_signal(signal.SIGINT)


def new_database(postgres_server):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """A new database, which SPANBOOK_CONTROL names."""
    monkeypatch.setenv("SPANBOOK_CONTROL", url := new_database(postgres_server))
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def each_control(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")
    return request.param
