"""Start playback in each Python process of `spanbook replay -- COMMAND`. `parent.py` is the other end."""

import atexit
import os
import sys
from contextlib import suppress

import msgspec

from spanbook.content.recording import read_portable
from spanbook.files import open_private
from spanbook.replay.playback.player import Player
from spanbook.replay.playback.report import OUTCOMES_FILE, PLAN_FILE, RECORDING_FILE, Plan
from spanbook.replay.playback.sandbox import Sandbox
from spanbook.sdk import interceptor
from spanbook.sdk.lifecycle import start


def boot(folder: str) -> None:
    with open(os.path.join(folder, PLAN_FILE), "rb") as file:
        plan = msgspec.json.decode(file.read(), type=Plan)

    def note(line: bytes) -> None:
        # Opened each time, since the program may close a descriptor and reuse its number.
        with open(os.path.join(folder, OUTCOMES_FILE), "ab", opener=open_private) as outcomes:
            outcomes.write(line + b"\n")

    def report() -> None:
        note(msgspec.json.encode(player.outcome(getattr(sys, "last_value", None))))

    def leave() -> None:
        """Report and exit at once: a framework could swallow the exception, retry for ever, or clean up for real."""
        report()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        os._exit(1)

    recording, writable = read_portable(os.path.join(folder, RECORDING_FILE)), [folder, *plan.writable]
    player: Player
    if plan.live is None:
        player = interceptor.current = Player(recording, plan.settings, leave)
        start(plan.settings, {})
        Sandbox(writable, player.refuse).__enter__()
    else:
        from spanbook.replay.playback.live.child import start_live

        player = start_live(recording, plan, folder, leave)
    # The first to be registered is the last to run.
    atexit.register(report)
    note(b"")
