"""Start a live replay in a Python process of the command. The launcher's start-up follows, and starts tracing."""

import os
from collections.abc import Callable

import msgspec

from spanbook.content.recording import Recording
from spanbook.replay.playback.live.options import LiveOptions
from spanbook.replay.playback.live.player import LivePlayer
from spanbook.replay.playback.live.router import Router
from spanbook.replay.playback.report import Plan, ReplayStopped
from spanbook.replay.recording.recorder import start_recorder
from spanbook.sdk import context, interceptor
from spanbook.sdk.lifecycle import shutdown
from spanbook.sdk.spans import Span


def start_live(recording: Recording, plan: Plan, folder: str, leave: Callable[[], None]) -> LivePlayer:
    recorder = start_recorder(from_start=True)

    def end_run_and_leave() -> None:
        """End the open spans, or the new run would show as crashed."""
        try:
            for span in context.lineage():
                if isinstance(span, Span):
                    span.end(ReplayStopped("the replay was stopped"))
            recorder.finish()
            shutdown()
        finally:
            leave()

    options = msgspec.convert(plan.live, LiveOptions)
    player = LivePlayer(recording, plan.settings, options, [folder, *plan.writable], end_run_and_leave)
    interceptor.current = Router(recorder, player)
    # Only a tool that was allowed can start a process, which must then be free to do its work.
    others = (entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry != folder)
    os.environ["PYTHONPATH"] = os.pathsep.join(others)
    return player
