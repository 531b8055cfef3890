"""The totals that the status line shows. Opening the store takes too long, so another process counts and saves them."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from spanbook.features.shared.options import Options
from spanbook.features.shared.time_zones import zone_name
from spanbook.files import is_locked, make_folder, replace_file

# It is locked during a count, and its time is that of the last one begun.
LOCK_FILE = "statusline.lock"
_FILE = "statusline.json"
_SECONDS_BETWEEN_COUNTS = 15


class Saved(msgspec.Struct):
    """Times are in epoch seconds, and amounts are in words."""

    counted_at: float
    # When the day or the block ends, and the figures no longer describe the present one.
    valid_until: float
    figures: list[str]


def save(home: str, saved: Saved) -> None:
    replace_file(os.path.join(home, _FILE), msgspec.json.encode(saved), synced=False)


def read_saved(home: str) -> Saved | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(Path(home, _FILE).read_bytes(), type=Saved)
    return None


def count_in_background(home: str, options: Options) -> None:
    """Start a count, unless one is under way or has just been made."""
    lock = Path(home, LOCK_FILE)
    # The line is still of use where the store cannot be written.
    with suppress(OSError):
        if lock.exists() and (
            abs(time.time() - lock.stat().st_mtime) < _SECONDS_BETWEEN_COUNTS or is_locked(str(lock))
        ):
            return
        import subprocess

        make_folder(home)
        lock.touch(0o600)
        given = {name: getattr(options, name) for name in ("home", "workspace", "remote", "prices")}
        given["tz"] = options.tz and zone_name(options.tz)
        flags = [f"--{name}={value}" for name, value in given.items() if value]
        # With -P, no module is loaded from the project that Claude Code is working on.
        command, nowhere = [sys.executable, "-P", "-m", "spanbook", "statusline", "--json", *flags], subprocess.DEVNULL
        subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
