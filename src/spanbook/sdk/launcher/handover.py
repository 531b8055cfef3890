"""How a command's processes get the plan, and send notes back: through a temporary folder or, without one, a pipe."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

import msgspec

from spanbook.sdk.launched import LATEST_FILE, NOTES_FILE, PLAN_FILE, PLAN_VARIABLE, SECRET_SETTINGS, Piped, Plan
from spanbook.settings import Settings, server_home

_STARTUP = Path(__file__).with_name("startup")
# Room for the notes of some 10,000 runs between two readings.
_PIPE_BYTES = 1024 * 1024


class Handover(msgspec.Struct):
    environment: dict[str, str]
    notes: FileIO
    latest: FileIO | None = None


@contextmanager
def hand_over(plan: Plan) -> Iterator[Handover | OSError]:
    """Pass the plan through a folder, or else a pipe. Yields the first error if neither works."""
    errors = []
    for way in (_through_folder, _through_pipe):
        with ExitStack() as stack:
            try:
                handover = way(plan, stack)
            except OSError as error:
                errors.append(error)
                continue
            yield handover
            return
    yield errors[0]


def prepare_startup(folder: Path) -> None:
    shutil.copyfile(_STARTUP / "sitecustomize.py", folder / "sitecustomize.py")
    (folder / "packages").write_bytes(os.fsencode("\0".join(_package_folders())))
    (folder / NOTES_FILE).touch()


def environment_for(folder: str, settings: Settings) -> dict[str, str]:
    path = os.pathsep.join(filter(None, (folder, os.environ.get("PYTHONPATH"))))
    # For a program that calls `init` itself.
    flags = {"SPANBOOK_HOME": server_home(settings), "SPANBOOK_WORKSPACE": settings.workspace}
    if settings.record:
        flags["SPANBOOK_RECORD"] = str(settings.record).lower()
    return {**os.environ, **flags, "PYTHONPATH": path}


def _through_folder(plan: Plan, stack: ExitStack) -> Handover:
    # The last resort of `tempfile` is the current folder, where the program would find our files among its own.
    if sys.platform == "linux" and tempfile.gettempdir() not in _temporary_folders():
        raise OSError("no temporary folder can be written to")
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="spanbook-run-", ignore_cleanup_errors=True))
    prepare_startup(Path(folder))
    Path(folder, PLAN_FILE).write_bytes(msgspec.json.encode(plan))
    # This takes a block, so that a disk with no room for the first notes fails now.
    Path(folder, NOTES_FILE).write_bytes(b"\n")
    Path(folder, LATEST_FILE).touch()
    notes, latest = (stack.enter_context(FileIO(Path(folder, name))) for name in (NOTES_FILE, LATEST_FILE))
    return Handover(environment_for(folder, plan.settings), notes, latest)


def _through_pipe(plan: Plan, stack: ExitStack) -> Handover:
    """Hand over through a pipe, which each process opens by its name in /proc, since it may close descriptors."""
    if sys.platform != "linux":
        raise OSError("a pipe has a name only on Linux")
    import fcntl

    reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    notes = stack.enter_context(FileIO(reading))
    stack.callback(os.close, writing)
    with suppress(OSError):
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    path = f"/proc/{os.readlink('/proc/self')}/fd/{writing}"
    settings = msgspec.structs.replace(plan.settings, **dict.fromkeys(SECRET_SETTINGS))
    piped = Piped(msgspec.structs.replace(plan, settings=settings), _package_folders(), path, os.stat(path).st_ino)
    variable = {PLAN_VARIABLE: os.fsdecode(msgspec.json.encode(piped))}
    return Handover(environment_for(str(_STARTUP), settings) | variable, notes)


def _temporary_folders() -> list[str]:
    named = filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP")))
    return [*map(os.path.abspath, named), "/tmp", "/var/tmp", "/usr/tmp"]


def _package_folders() -> list[str]:
    """The folders that hold the packages `spanbook` and `msgspec`."""
    return [str(Path(__file__).parents[3]), str(Path(msgspec.__file__).parents[1])]
