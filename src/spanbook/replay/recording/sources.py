"""Intercept clocks and random values. Each is kept with the function that read it, since threads interleave."""

import ctypes
import datetime
import gc
import os
import random
import re
import sys
import time
import uuid
from collections.abc import Callable
from functools import cache, lru_cache, update_wrapper, wraps
from types import CodeType, FrameType, SimpleNamespace
from typing import Any, NamedTuple

from spanbook.replay.recording.dspy_cache import patch_dspy_cache
from spanbook.replay.recording.frameworks import patch_agno_documents, patch_crewai_memory
from spanbook.replay.recording.workers import call_unseen
from spanbook.sdk import interceptor
from spanbook.sdk.imports import when_imported

# These only measure durations, so a program that reads them less often has not changed its inputs.
STOPWATCHES = ("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns")
CLOCKS = ("time", "time_ns", *STOPWATCHES)

_LIBRARY_FOLDER = os.path.dirname(os.__file__) + os.sep
_PACKAGE_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
# Under these, the caller is the reader.
_GO_BETWEENS = frozenset({"random", "uuid", __name__})
# From Python 3.12 these are no functions of their own.
_COMPREHENSION = re.compile(r"(\.<locals>)?\.?<(list|dict|set)comp>")


class Reader(NamedTuple):
    name: str
    # It is the user's code, rather than a library's.
    own: bool


class _Builtin:
    """Wraps a built-in function. Unlike a Python function, it does not become a method in a class."""

    def __init__(self, original: Any, call: Callable[..., Any]) -> None:
        update_wrapper(self, original)
        self._call = call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


def is_own_module(names: dict[str, Any]) -> bool:
    """Whether a module's globals are those of the user's code."""
    return _is_own(str(names.get("__name__")), str(names.get("__file__") or ""))


def replace_function(module: Any, name: str, call: Callable[..., Any], *, in_libraries: bool = False) -> None:
    """Replace a function in its module, and wherever it has already been imported by name."""
    original = getattr(module, name)
    replacement = call if hasattr(original, "__globals__") else _Builtin(original, call)
    replacement.__module__ = module.__name__
    setattr(module, name, replacement)
    for each in list(sys.modules.values()):
        # Not `vars`, which would load a lazy module.
        names = object.__getattribute__(each, "__dict__") if issubclass(type(each), type(sys)) else {}
        if is_own_module(names) or (in_libraries and not str(names.get("__name__")).startswith("spanbook.")):
            names.update({key: replacement for key, value in list(names.items()) if value is original})


@cache
def patch_sources() -> None:
    when_imported("dspy.clients.cache", lambda module: patch_dspy_cache(module, Reader("Cache.get", own=False)))
    when_imported("crewai.memory.storage.lancedb_storage", patch_crewai_memory)
    when_imported("agno.knowledge.document.base", patch_agno_documents)
    for name in CLOCKS:
        replace_function(time, name, _clock(name, getattr(time, name)))
    _patch_calendar()
    _patch_dates()
    _patch_random()
    _patch_uuids()


@lru_cache(maxsize=8192)
def _is_own(module: str, file: str) -> bool:
    if module.partition(".")[0] in ("spanbook", "__mp_main__") or any(each in file for each in _PACKAGE_FOLDERS):
        return False
    return module == "__main__" or (bool(file) and not file.startswith(_LIBRARY_FOLDER))


@lru_cache(maxsize=8192)
def _reader(code: CodeType, module: str, file: str) -> Reader:
    # The user's functions go without their module, so that a script can be renamed, or imported by a test.
    own, name = _is_own(module, file), _COMPREHENSION.sub("", code.co_qualname) or "<module>"
    return Reader(name if own else f"{module}:{name}", own)


def _read(source: str, live: Any, *, libraries_too: bool = False) -> Any:
    if (current := interceptor.current) is None:
        return live
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    if frame is None:
        return live
    module, file = str(frame.f_globals.get("__name__")), str(frame.f_globals.get("__file__") or "")
    # pydantic calls the user's default factories.
    if _is_own(module, file) or module == "pydantic.main" or (libraries_too and not module.startswith("spanbook.")):
        return current.read(source, _reader(frame.f_code, module, file), live)
    return live


def _clock(name: str, original: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: _read(name, original())


def _patch_calendar() -> None:
    localtime, gmtime, strftime, ctime, asctime = time.localtime, time.gmtime, time.strftime, time.ctime, time.asctime

    def now(source: str, convert: Callable[[], time.struct_time]) -> time.struct_time:
        live = convert()
        return time.struct_time(_read(source, [*live, live.tm_zone, live.tm_gmtoff]))

    def local(seconds: float | None = None, /) -> time.struct_time:
        return now("localtime", localtime) if seconds is None else localtime(seconds)

    replacements: dict[str, Callable[..., Any]] = {
        "localtime": local,
        "gmtime": lambda seconds=None: now("gmtime", gmtime) if seconds is None else gmtime(seconds),
        "strftime": lambda layout, *moment: strftime(layout, *(moment or [local()])),
        "asctime": lambda *moment: asctime(*(moment or [local()])),
        "ctime": lambda seconds=None: asctime(local()) if seconds is None else ctime(seconds),
    }
    for name, call in replacements.items():
        replace_function(time, name, call)


def _patch_dates() -> None:
    """Patch the classes of `datetime` in place, since a subclass would break pickle, msgspec and sqlite3."""
    for owner, name in ((datetime.datetime, "now"), (datetime.datetime, "utcnow"), (datetime.date, "today")):
        [members] = gc.get_referents(vars(owner))
        members[name] = classmethod(_date_reader(name, members[name]))
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def _date_reader(name: str, original: Any) -> Callable[..., Any]:
    def read(cls: Any, *args: Any, **kwargs: Any) -> Any:
        live = call_unseen(original.__get__(None, cls), *args, **kwargs)
        if cls not in (datetime.datetime, datetime.date):
            return live
        zone = getattr(live, "tzinfo", None)
        text = live.isoformat()
        served = _read(f"{cls.__name__}.{name}{'' if zone is None else '(tz)'}", text, libraries_too=True)
        if served is text:
            return live
        return cls.fromisoformat(served) if zone is None else cls.fromisoformat(served).astimezone(zone)

    read.__name__, read.__qualname__, read.__doc__ = name, original.__qualname__, original.__doc__
    return read


def _patch_random() -> None:
    shared: Any = random._inst
    uniform, bits, seed = shared.random, shared.getrandbits, random.Random.seed
    # The module's other functions are methods of this object, and end in these two.
    shared.random = lambda: _read("random", uniform())
    shared.getrandbits = lambda count: _read(f"getrandbits({count})", bits(count))
    replace_function(random, "random", shared.random)
    replace_function(random, "getrandbits", shared.getrandbits)

    @wraps(seed)
    def seed_on_record(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, _read("seed", os.urandom(32).hex()) if a is None else a, version)

    random.Random.seed = seed_on_record  # type: ignore[method-assign]


def _patch_uuids() -> None:
    def urandom(size: int) -> bytes:
        live = os.urandom(size)
        if sys._getframe(1).f_code.co_name != "uuid4":
            return live
        return bytes.fromhex(_read("uuid4", live.hex(), libraries_too=True))

    def recorded(name: str, make: Callable[..., uuid.UUID]) -> Callable[..., uuid.UUID]:
        @wraps(make)
        def read(*args: Any, **kwargs: Any) -> uuid.UUID:
            live = call_unseen(make, *args, **kwargs)
            served = _read(name, live.hex, libraries_too=True)
            return live if served == live.hex else uuid.UUID(served)

        return read

    # Beneath `uuid4`, which default factories hold on to.
    vars(uuid)["os"] = SimpleNamespace(**vars(os) | {"urandom": urandom})
    for name in ("uuid1", "uuid6", "uuid7"):
        if hasattr(uuid, name):
            replace_function(uuid, name, recorded(name, getattr(uuid, name)), in_libraries=True)
