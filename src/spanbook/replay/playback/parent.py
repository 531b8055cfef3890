"""Run a command against a recording, and gather what its Python processes report."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from spanbook.content.recording import Recording, write_portable
from spanbook.errors import SpanbookError
from spanbook.replay.format.calls import read_calls
from spanbook.replay.playback.environment import ENVIRONMENT, in_scratch
from spanbook.replay.playback.report import OUTCOMES_FILE, PLAN_FILE, RECORDING_FILE, LiveResult, Outcome, Plan, Stop
from spanbook.sdk.launched import NOTES_FILE, Untraced
from spanbook.sdk.launcher.child import run_child
from spanbook.sdk.launcher.handover import environment_for, prepare_startup
from spanbook.settings import Settings

_PYTHON = re.compile(r"(?i)(python|pypy)[\d.]*w?(\.exe)?")
# Options that make Python pass over the start-up that guards it, also among others, as in -uI.
_UNGUARDED = re.compile(r"-[bBdOPqRsuvx]*[IES]")


class Replay(msgspec.Struct):
    status: str
    run: str | None
    # Tools marked by a `with` block, which runs in the sandbox. A decorated or MCP tool never runs.
    tools_executed: int
    calls_served: int
    calls_recorded: int
    # The program's own, unless the replay stopped it.
    exit_code: int | None
    stop: Stop | None
    # How often each tool ran that is not marked, or is a `with` block.
    unmarked_tools: dict[str, int]
    # Unmarked tools that were asked for, with no sign of whether code of their own ran.
    unseen_tools: list[str]
    live: LiveResult | None


def replay_command(recording: Recording, command: Sequence[str], settings: Settings, writable: Sequence[str]) -> Replay:
    def plan_in(folder: Path) -> Plan:
        return Plan(in_scratch(settings, str(folder / "store")), [os.path.abspath(path) for path in writable])

    def run(folder: Path, variables: dict[str, str]) -> int:
        environment = environment_for(str(folder), plan_in(folder).settings)
        return run_child(command, environment | ENVIRONMENT | variables, lambda: None)

    return run_replay(recording, command, plan_in, run)


def run_replay(
    recording: Recording,
    command: Sequence[str],
    plan_in: Callable[[Path], Plan],
    run: Callable[[Path, dict[str, str]], int],
) -> Replay:
    """Prepare a folder for the command's PYTHONPATH. `run` gets it, and variables to add, and gives the exit code."""
    _refuse_unguarded(command)
    recorded = len(read_calls(recording))  # so that damage is reported before the program starts
    with tempfile.TemporaryDirectory(prefix="spanbook-replay-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        prepare_startup(folder)
        (folder / PLAN_FILE).write_bytes(msgspec.json.encode(plan_in(folder)))
        (folder / OUTCOMES_FILE).touch()
        (folder / "scratch").mkdir()
        with open(folder / RECORDING_FILE, "wb") as file:
            write_portable(recording, file)
        scratch = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder / "scratch"))
        with output_to_standard_error():
            exit_code = run(folder, scratch)
        if notes := (folder / NOTES_FILE).read_bytes().splitlines():
            note = msgspec.json.decode(notes[0], type=Untraced)
            raise SpanbookError(f"{note.python} cannot replay ({note.reason}): install Spanbook in its environment")
        # A process writes an empty line as it starts, and its outcome as it ends.
        lines = (folder / OUTCOMES_FILE).read_bytes().splitlines()
    if not lines:
        raise SpanbookError(f"nothing was replayed or guarded: {command[0]} started no Python that reads PYTHONPATH")
    outcomes = [msgspec.json.decode(line, type=Outcome) for line in lines if line]
    return _conclude(recording, recorded, outcomes, len(lines) == 2 * len(outcomes), exit_code)


def _conclude(
    recording: Recording, recorded: int, outcomes: list[Outcome], all_reported: bool, exit_code: int
) -> Replay:
    # A shell script may start other Pythons, which read nothing, beside the one that was recorded.
    outcome = max(outcomes, key=_weight, default=Outcome(0, 0, None))
    stop = outcome.stop
    if not all_reported and not _was_stopped(outcome):
        how = f"was killed by signal {-exit_code}" if exit_code < 0 else "left without Python's orderly exit"
        stop = Stop("diverged" if recording.header.complete else "incomplete", "program_failed", f"The program {how}.")
    return Replay(
        status=stop.status if stop else "replayed",
        run=recording.header.run,
        tools_executed=outcome.tool_blocks_run,
        calls_served=outcome.calls_served,
        calls_recorded=recorded,
        exit_code=None if _was_stopped(outcome) else exit_code,
        stop=stop,
        unmarked_tools=outcome.unmarked_tools,
        unseen_tools=outcome.unseen_tools,
        live=outcome.live,
    )


def _was_stopped(outcome: Outcome) -> bool:
    return outcome.stop is not None and outcome.stop.cause not in ("unused_input", "program_failed")


def _weight(outcome: Outcome) -> tuple[bool, int, bool]:
    live_calls = outcome.live.model_calls_live if outcome.live else 0
    return _was_stopped(outcome), outcome.calls_served + live_calls, outcome.stop is None


def _refuse_unguarded(command: Sequence[str]) -> None:
    """Raise if a Python in the command has an option that would make it skip the sandbox."""
    for position, word in enumerate(command):
        if not _PYTHON.fullmatch(os.path.basename(word)):
            continue
        options = iter(command[position + 1 :])
        for option in options:
            if _UNGUARDED.match(option):
                raise SpanbookError(f"under {option}, Python would run live and unguarded; leave that option out")
            if option in ("-X", "-W"):
                next(options, None)
            elif not option.startswith("-") or option[:2] in ("-c", "-m"):
                break


@contextmanager
def output_to_standard_error() -> Iterator[None]:
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
