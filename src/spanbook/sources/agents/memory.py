"""Which of the agents' logs a store has read, and where to look for more. It holds paths and ids, and no content."""

import os

import msgspec

from spanbook.errors import SpanbookError
from spanbook.files import open_private, sync
from spanbook.sources.agents import AGENT_LOGS_FILE
from spanbook.sources.agents.discovery import Listing


class Memory(msgspec.Struct):
    version: int = 1
    # Patterns for the folders that were imported, and the logs that were imported by name.
    places: list[str] = []
    named: list[str] = []
    files: dict[str, Listing] = {}
    # How much the gate let through when each file was read: 0 the minimum, 1 the standard, 2 content too.
    kept: dict[str, int] = {}


def read_memory(home: str) -> Memory:
    path = os.path.join(home, AGENT_LOGS_FILE)
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=Memory)
    except FileNotFoundError:
        return Memory()
    except msgspec.DecodeError:
        raise SpanbookError(f"{path} is damaged; delete it and import again, which loses nothing") from None


def write_memory(home: str, memory: Memory) -> None:
    path = os.path.join(home, AGENT_LOGS_FILE)
    with open(f"{path}.new", "wb", opener=open_private) as file:
        file.write(msgspec.json.encode(memory))
    sync(f"{path}.new")
    os.replace(f"{path}.new", path)
