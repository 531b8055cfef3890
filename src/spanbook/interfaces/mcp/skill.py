"""Install the skill. Its last line holds a hash of the rest, by which a user's edits are told from an older version."""

import hashlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Literal

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.ingest.coding_agents import claude

_STAMP = "<!-- spanbook skill {} -->\n"

Status = Literal["installed", "updated", "unchanged"]


class SkillFile(Struct):
    path: str
    status: Status


class Installed(Struct):
    files: list[SkillFile]


def skill_text() -> str:
    return files("spanbook.interfaces.mcp").joinpath("SKILL.md").read_text("utf-8")


def usual_folders() -> list[Path]:
    """List the folders of skills: Claude Code's, if it is in use here, and the one that other coding agents share."""
    theirs = Path((claude.folders() or ["~/.claude"])[0].strip()).expanduser()
    shared = Path.home() / ".agents" / "skills"
    return [theirs / "skills", shared] if theirs.is_dir() else [shared]


def install_skill(folders: Sequence[Path], *, force: bool) -> Installed:
    """Write the skill to each folder. Nothing is written if any copy has been edited, unless by `force`."""
    text = _stamped(skill_text() + "\n")
    paths = [folder.expanduser().absolute() / "spanbook" / "SKILL.md" for folder in folders]
    try:
        present = {path: path.read_text("utf-8-sig", "replace") for path in paths if path.exists()}
        for path, old in present.items():
            if not force and old != _stamped(old.rpartition(_STAMP.partition("{")[0])[0]):
                raise SpanbookError(f"{path} has been edited; add --force to replace it")
        for path in paths:
            if present.get(path) != text:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, "utf-8")
    except OSError as error:
        raise SpanbookError(f"cannot install the skill at {error.filename or paths[0]}: {error.strerror}") from None
    return Installed([SkillFile(str(path), _status(present.get(path), text)) for path in paths])


def _status(old: str | None, new: str) -> Status:
    return "installed" if old is None else "unchanged" if old == new else "updated"


def _stamped(text: str) -> str:
    return text + _STAMP.format(hashlib.sha256(text.encode()).hexdigest()[:16])
