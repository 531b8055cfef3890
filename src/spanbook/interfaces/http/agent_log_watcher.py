"""Imports what coding agents have added to logs that were imported before, as `digest` and `usage` do."""

import os
import sys
import time

from spanbook.ingest.coding_agents import AGENT_LOGS_FILE
from spanbook.model.printable import printable
from spanbook.storage.store import Store

# A session that grows is read again whole, so an open page could otherwise keep the ingest process busy.
_REST_PER_WORK = 10
_LONGEST_REST_SECONDS = 30


class AgentLogWatcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._due = 0.0
        self._reported = ""

    def catch_up(self) -> None:
        began = time.monotonic()
        if began < self._due or not os.path.exists(os.path.join(self._store.home, AGENT_LOGS_FILE)):
            return
        # Imported late, so that a store without such logs never loads their readers.
        from spanbook.ingest import agent_logs

        failure = str(agent_logs.catch_up(self._store, lambda done, whole: None).error() or "")
        if failure not in ("", self._reported):
            print(f"spanbook: {printable(failure)}", file=sys.stderr)
        self._reported, ended = failure, time.monotonic()
        self._due = ended + min((ended - began) * _REST_PER_WORK, _LONGEST_REST_SECONDS)
