"""Read what is written in the statement that raised an error, from its bytecode. That text is code, not data."""

import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from spanbook.privacy.error_text import Source
from spanbook.sdk.failures import traceback_entries
from spanbook.sdk.stack import frames, module_of

if TYPE_CHECKING:
    from dis import Instruction

# Where `format` or `%` puts a value, and the end of a line.
_PLACEHOLDER = r"\{[^{}]*\}|%(?:\(\w+\))?[-+#0-9.]*[sdrfgix]|\n"
# An error is often made from the one that caused it.
_MOST_CAUSES = 4


def source_of(cause: BaseException | str) -> Source:
    """Read the statement that raised an error. For text or an unraised exception, it is the call of the SDK."""
    places: list[tuple[CodeType, int]] = []
    names: set[str] = set()
    error = cause if isinstance(cause, BaseException) else None
    while error is not None and (entries := list(traceback_entries(error))) and len(places) < _MOST_CAUSES:
        raising = entries[-1]
        places.append((raising.tb_frame.f_code, raising.tb_lasti))
        # A missing attribute may have been named further out, and passed on by `__getattr__`.
        for entry in entries if isinstance(error, AttributeError) else [raising]:
            names |= _names(entry.tb_frame.f_code)
        error = error.__cause__ or error.__context__
    if not places and (frame := _calling_frame()) is not None:
        places.append((frame.f_code, frame.f_lasti))
    try:
        literals = [text for code, at in places for text in _of_the_program(code, _literals(code, at))]
    except Exception:  # `dis` cannot be imported while the interpreter shuts down
        literals = []
    return Source([*literals, *_in_class(type(cause))], frozenset(names))


def _of_the_program(code: CodeType, texts: Iterable[str]) -> Iterable[str]:
    """Keep the texts that the program's author wrote. Code with no file may be a model's, with a user's words in it."""
    if code.co_filename == "<stdin>" or not code.co_filename.startswith("<"):
        return texts
    # `eval` gives its code the same file name as `python -c` does.
    typed = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] and len(sys.argv) <= len(sys.orig_argv) else ""
    return [text for text in texts if text in typed]


@lru_cache(maxsize=512)
def _names(code: CodeType) -> frozenset[str]:
    """The names that the code uses. Those of keyword arguments are among its constants."""
    keywords = (each for group in code.co_consts if type(group) is tuple for each in group if type(each) is str)
    names = (part for name in (*code.co_names, *keywords) for part in name.split("."))
    return frozenset(_of_the_program(code, names))


def _calling_frame() -> FrameType | None:
    return next((frame for frame in frames() if not module_of(frame).startswith("spanbook.")), None)


@lru_cache(maxsize=512)
def _literals(code: CodeType, offset: int) -> tuple[str, ...]:
    """Collect the literals of the statement that ends at an offset in some code."""
    import dis

    earlier = [each for each in dis.get_instructions(code) if each.offset <= offset]
    statement = _within(earlier)
    # As in `message = f"..."` and then `raise Error(message)`.
    before = earlier[: -len(statement)]
    if not _strings(statement) and before and before[-1].opname.startswith("STORE_"):
        is_used = any(each.opname.startswith("LOAD_") and each.argval == before[-1].argval for each in statement)
        statement = _within(before[:-1]) if is_used else statement
    return _pieces(_strings(statement))


def _in_class(kind: type) -> tuple[str, ...]:
    """Collect the literals of an exception's class, since many exceptions build their own message."""
    codes = (getattr(getattr(kind, name), "__code__", None) for name in ("__init__", "__str__"))
    constants = {
        code: [each for each in code.co_consts if type(each) is str] for code in codes if type(code) is CodeType
    }
    return tuple(text for code, texts in constants.items() for text in _of_the_program(code, _pieces(texts)))


def _pieces(texts: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, (piece.strip() for text in texts for piece in re.split(_PLACEHOLDER, text))))


def _within(instructions: "list[Instruction]") -> "list[Instruction]":
    """The last instruction, and those just before it that work out its operands."""
    last = instructions[-1].positions
    if last is None or last.lineno is None:
        return instructions[-1:]
    begins = (last.lineno, last.col_offset or 0)
    first = len(instructions) - 1
    while first and (at := instructions[first - 1].positions) and (at.lineno or 0, at.col_offset or 0) >= begins:
        first -= 1
    return instructions[first:]


def _strings(instructions: "list[Instruction]") -> list[str]:
    return [each.argval for each in instructions if each.opname == "LOAD_CONST" and type(each.argval) is str]
