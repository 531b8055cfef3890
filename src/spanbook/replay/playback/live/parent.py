"""Run a command against a recording until it departs from it, and record the whole as a new run."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from spanbook.content.recording import Recording
from spanbook.errors import SpanbookError
from spanbook.replay.format.calls import read_calls
from spanbook.replay.playback.environment import NO_DOWNLOADS, NO_OTHER_TRACING
from spanbook.replay.playback.live.options import LiveOptions
from spanbook.replay.playback.live.player import labels_for
from spanbook.replay.playback.parent import Replay, run_replay
from spanbook.replay.playback.report import LiveResult, Plan
from spanbook.sdk.launcher.launch import Amend, Launch, launch
from spanbook.settings import Settings


def replay_live(
    recording: Recording, command: Sequence[str], settings: Settings, options: LiveOptions, writable: Sequence[str] = ()
) -> Replay:
    if settings.privacy == "minimal":
        raise SpanbookError("a live replay records a new run's content, which `privacy = minimal` forbids")
    options.check(read_calls(recording))
    settings = msgspec.structs.replace(settings, record=True)
    launches: list[Launch] = []

    def start(amend: Amend) -> int:
        launches.append(launch(command, settings, labels_for(recording.header.run), amend))
        return launches[0].exit_code

    result = replay_started_by(start, recording, command, settings, options, writable)
    live = result.live = result.live or LiveResult()
    # The launcher knows the run that stands for the whole command.
    if not live.new_runs and launches[0].run is not None:
        live.new_runs.append(launches[0].run)
    return result


def replay_started_by(
    start: Callable[[Amend], int],
    recording: Recording,
    command: Sequence[str],
    settings: Settings,
    options: LiveOptions,
    writable: Sequence[str] = (),
) -> Replay:
    """Replay a command live. `start` runs it, with its variables amended, and returns its exit code."""

    def run(folder: Path, variables: dict[str, str]) -> int:
        def guarded(environment: Mapping[str, str]) -> dict[str, str]:
            path = os.pathsep.join(filter(None, (str(folder), environment.get("PYTHONPATH"))))
            return {**environment, **NO_OTHER_TRACING, **NO_DOWNLOADS, **variables, "PYTHONPATH": path}

        return start(guarded)

    plan = Plan(settings, [os.path.abspath(path) for path in writable], msgspec.to_builtins(options))
    return run_replay(recording, command, lambda folder: plan, run)
