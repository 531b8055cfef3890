"""What a tool call did, told from the tools that the agents have in common, and the figures that follow from it."""

import posixpath
import re
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.ingest.coding_agents.session import Session, ToolCall
from spanbook.model.values import as_text

QUESTION_TOOLS = frozenset(
    {"AskUserQuestion", "ExitPlanMode", "request_user_input", "ask_user", "exit_plan_mode", "question", "plan_exit"}
)
_READ_TOOLS = frozenset({"Read", "read", "read_file", "NotebookRead"})
_EDIT_TOOLS = frozenset(
    {"Edit", "MultiEdit", "Write", "NotebookEdit", "replace", "write_file", "edit", "multiedit", "write"}
)
_PATCH_TOOLS = frozenset({"apply_patch", "patch"})
_SHELL_TOOLS = frozenset(
    {"Bash", "bash", "shell", "shell_command", "local_shell", "exec_command", "exec", "run_shell_command"}
)
_FILE_KEYS = ("file_path", "filePath", "absolute_path", "notebook_path", "path")
_SUBJECT_KEYS = ("pattern", *_FILE_KEYS, "query", "url", "description", "message", "prompt")
# In a script, the patch is inside a string, with its line breaks escaped.
_PATCHED_FILE = re.compile(r"\*\*\* (?:(?:Update|Add|Delete) File|Move to): (.+?)(?=\\n|\n|$)")
_SCRIPT_COMMAND = re.compile(r'\bcmd"?:\s*("(?:[^"\\]|\\.)*+")')
_PRINTED_FILE = re.compile(r"(?:cat|nl(?: -ba)?|sed -n \S+|(?:head|tail)(?: -n)?(?: -?\d+)?) ([\w./@+-]+)(?: \|.*)?$")


class Work(Struct):
    """Changes made by shell commands cannot be seen, and are in none of these."""

    # Whether the first attempt to change each file worked.
    first_edits: dict[str, bool] = {}
    changed: dict[str, None] = {}
    read_again: dict[str, None] = {}
    compactions: int = 0


def find_work(session: Session) -> Work:
    work = Work()
    edits: list[tuple[ToolCall, str]] = []
    for thread in session.threads:
        tools = [tool for turn in thread.turns for tool in turn.tools if tool.end_ns is not None]
        edits += [(tool, _resolve(name, session)) for tool in tools if not tool.is_copy for name in _edited(tool)]
        work.compactions += len(thread.compactions)
        first_read: dict[str, int] = {}
        for tool in tools if thread.compactions else ():
            for name in [] if tool.failure else _read(tool):
                before = first_read.setdefault(path := _resolve(name, session), tool.start_ns)
                if any(before < compaction <= tool.start_ns for compaction in thread.compactions):
                    work.read_again[path] = None
    for tool, path in sorted(edits, key=lambda edit: edit[0].start_ns):
        work.first_edits.setdefault(path, tool.failure is None)
        if tool.failure is None and not _changes_nothing(tool.arguments):
            work.changed[path] = None
    return work


def subject_of(tool: ToolCall) -> str:
    """The command, file or query that a person would name the call by."""
    if names := _edited(tool) or _commands(tool):
        return "; ".join(names)
    if isinstance(tool.arguments, dict):
        return _first(tool.arguments, _SUBJECT_KEYS) or ""
    return as_text(tool.arguments) or ""


def essential_arguments(tool: ToolCall) -> Any:
    """The model labels a command afresh each time that it repeats it."""
    if tool.name in _SHELL_TOOLS and isinstance(tool.arguments, dict):
        return {name: value for name, value in tool.arguments.items() if name not in ("description", "justification")}
    return tool.arguments


def _commands(tool: ToolCall) -> list[str]:
    if tool.name not in _SHELL_TOOLS:
        return []
    if isinstance(tool.arguments, str):
        return [_unquote(quoted) for quoted in _SCRIPT_COMMAND.findall(tool.arguments)]
    command = tool.arguments.get("command") or tool.arguments.get("cmd") if isinstance(tool.arguments, dict) else None
    if isinstance(command, list):
        is_wrapped = len(command) == 3 and command[1] in ("-c", "-lc")
        command = str(command[2]) if is_wrapped else " ".join(map(str, command))
    return [command] if isinstance(command, str) else []


def _edited(tool: ToolCall) -> list[str]:
    arguments = tool.arguments
    if tool.name in _EDIT_TOOLS:
        return [name] if isinstance(arguments, dict) and (name := _first(arguments, _FILE_KEYS)) else []
    if tool.name in _PATCH_TOOLS and isinstance(arguments, dict):
        texts = [value for value in arguments.values() if isinstance(value, str)]
    elif tool.name in _PATCH_TOOLS:
        texts = [str(arguments)]
    elif tool.name in _SHELL_TOOLS:
        texts = [arguments] if isinstance(arguments, str) else _commands(tool)
        texts = [text for text in texts if "apply_patch" in text]
    else:
        return []
    return [name.strip() for text in texts for name in _PATCHED_FILE.findall(text)]


def _read(tool: ToolCall) -> list[str]:
    if tool.name in _READ_TOOLS and isinstance(tool.arguments, dict):
        return [name] if (name := _first(tool.arguments, _FILE_KEYS)) else []
    return [printed[1] for command in _commands(tool) if (printed := _PRINTED_FILE.match(command))]


def _changes_nothing(arguments: Any) -> bool:
    pairs = (("old_string", "new_string"), ("oldString", "newString"))
    return isinstance(arguments, dict) and any(arguments.get(old, 0) == arguments.get(new, 1) for old, new in pairs)


def _first(arguments: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((text for key in keys if (text := as_text(arguments.get(key)))), None)


def _resolve(name: str, session: Session) -> str:
    """One spelling for each file: from the project's folder, if it is inside that."""
    path = posixpath.normpath(name.replace("\\", "/"))
    return path.removeprefix((session.project or "\0").replace("\\", "/").rstrip("/") + "/")


def _unquote(quoted: str) -> str:
    try:
        return msgspec.json.decode(quoted, type=str)
    except ValueError:
        return quoted[1:-1]
