"""Make a replay independent of what frameworks keep on the disk, or leave to the order of a set."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from spanbook.sdk import interceptor

_READS = ("search", "get_record", "list_records", "get_scope_info", "list_scopes", "list_categories", "count")
_WRITES = ("save", "update", "touch_records", "delete", "reset", "optimize")
# Merely opening the memory does these.
_UPKEEP = ("_create_table", "_ensure_scope_index", "_compact_if_needed")


def patch_crewai_memory(module: Any) -> None:
    """Record what is read from CrewAI's memory, which each run changes, and let no replay write to it."""
    storage = module.LanceDBStorage
    for name in _READS:
        setattr(storage, name, _as_input(getattr(storage, name)))
    for name in (*_WRITES, *_UPKEEP):
        setattr(storage, name, _unless_played(getattr(storage, name), 0 if name == "delete" else None))


def _as_input(read: Callable[..., Any]) -> Callable[..., Any]:
    def describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        return f"crewai.memory.{read.__name__}", {"args": args[1:], **kwargs}

    @wraps(read)
    def read_as_input(*args: Any, **kwargs: Any) -> Any:
        return interceptor.callee(read, describe)(*args, **kwargs)

    return read_as_input


def _unless_played(write: Callable[..., Any], result: Any) -> Callable[..., Any]:
    # LanceDB writes in native code, which the sandbox does not see.
    @wraps(write)
    def write_unless_played(*args: Any, **kwargs: Any) -> Any:
        return result if interceptor.is_playing_back() else write(*args, **kwargs)

    return write_unless_played


def patch_agno_documents(module: Any) -> None:
    """Sort a document's fields. Agno takes them from a set, so each process would write another prompt."""
    to_dict = module.Document.to_dict

    @wraps(to_dict)
    def to_sorted_dict(document: Any) -> dict[str, Any]:
        return dict(sorted(to_dict(document).items()))

    module.Document.to_dict = to_sorted_dict
