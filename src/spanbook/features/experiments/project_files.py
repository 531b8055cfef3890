"""Checksums of the files that a task may depend on: its code, its prompts and its settings."""

import hashlib
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

# Each is read when an experiment begins, and has its checksum stored.
MOST_FILES = 5000
# A larger file is known by its size and time.
_MOST_BYTES = 256 * 1024
_OUTPUT_SUFFIXES = (".log", ".out", ".pyc", ".coverage", ".DS_Store", ".swp")
_MADE_BY_TOOLS = ("__pycache__", "node_modules")


def checksums(store_folder: str) -> dict[str, str] | None:
    """Return a checksum for each file, by its path from the current folder, or None if there are too many."""
    paths = list(islice(chain(_imported_from_elsewhere(), _files_below(store_folder)), MOST_FILES + 1))
    if len(paths) > MOST_FILES:
        return None
    return {path: checksum for path in paths if (checksum := _checksum(path))}


def changed_since(earlier: dict[str, str]) -> list[str]:
    """List the files that were edited or removed. New files do not count, since most are results."""
    return sorted(path for path, checksum in earlier.items() if _checksum(path) != checksum)


def _imported_from_elsewhere() -> Iterator[str]:
    """Yield the modules outside the current folder that are neither Python's own nor installed."""
    left_out = tuple(os.path.join(folder, "") for folder in (os.getcwd(), os.path.dirname(os.__file__)))
    for name, module in sys.modules.copy().items():
        # Not `getattr`, which makes a lazy module load.
        with suppress(AttributeError):
            path = object.__getattribute__(module, "__dict__").get("__file__") or ""
            is_installed = "-packages" in path or name.partition(".")[0] == "spanbook"
            if path.endswith(".py") and not is_installed and not path.startswith(left_out):
                yield path


def _files_below(store_folder: str) -> Iterator[str]:
    """Yield the files under the current folder, but not hidden folders, virtual environments or the store."""
    store = Path(store_folder).resolve()
    for parent, folders, names in os.walk(os.curdir):
        folders[:] = [name for name in folders if _is_part_of_project(Path(parent, name), store)]
        paths = (str(Path(parent, name)) for name in names if not name.endswith(_OUTPUT_SUFFIXES))
        # A name that is not valid text cannot be stored.
        yield from filter(str.isprintable, paths)


def _is_part_of_project(folder: Path, store: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    is_made_by_tool = folder.name.startswith(".") or folder.name in _MADE_BY_TOOLS
    return not (is_environment or is_made_by_tool or folder.resolve() == store)


def _checksum(path: str) -> str | None:
    with suppress(OSError):
        status = os.stat(path)
        if status.st_size > _MOST_BYTES:
            return f"{status.st_size} {status.st_mtime_ns}"
        # Reading a pipe would wait for ever.
        if stat.S_ISREG(status.st_mode):
            return hashlib.blake2b(Path(path).read_bytes(), digest_size=8).hexdigest()
    return None
