"""Kilo Code's CLI, a fork of OpenCode that keeps its tables."""

import os
import re

from spanbook.ingest.coding_agents import KILO_CODE, opencode
from spanbook.ingest.coding_agents.logs import Head, Log, folders_in

NAME = KILO_CODE
PLACES: tuple[str, ...] = ("kilo*.db",)
HOMES: tuple[str, ...] = (".local/share/kilo",)

relatives, read = opencode.relatives, opencode.read


def folders() -> list[str]:
    return [os.path.join(data, "kilo") for data in folders_in("XDG_DATA_HOME")]


def identify(path: str, head: Head) -> list[Log] | None:
    is_named_so = re.fullmatch(r"kilo(?:-[\w.-]+)?\.db", os.path.basename(path))
    return opencode.database_logs(NAME, path) if is_named_so else None
