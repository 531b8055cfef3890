"""The keys of every workspace, and the sessions of people who have signed in. Only their hashes are stored."""

import secrets
import time
from collections.abc import Collection
from contextlib import AbstractContextManager
from hashlib import sha256

import msgspec
from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.model.records import SECOND
from spanbook.model.roles import Caller, Role
from spanbook.settings import DEFAULT_WORKSPACE, Settings, server_home
from spanbook.storage.control.database import Control, change_control, read_control

# How every key and session begins, so that a server knows one from a token, and the redactor from other text.
PREFIX = "sbk_"
NEVER = 2**63 - 1


class Key(Struct):
    workspace: str
    name: str
    role: Role
    # With spaces between.
    origins: str
    rate: int
    created_ns: int
    created_by: str | None
    expires_ns: int = NEVER
    revoked_ns: int | None = None
    revoked_by: str | None = None

    def is_valid(self, now_ns: int) -> bool:
        return self.revoked_ns is None and now_ns < self.expires_ns


_COLUMNS = ", ".join(Key.__struct_fields__)
_VALID = "revoked_ns IS NULL AND expires_ns > ?"


def hashed(secret: str) -> str:
    """Hash a secret. It is random and long, so a slow hash would add nothing."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def add_key(settings: Settings, key: Key) -> str:
    """Store a key and return its secret, which cannot be found again."""
    secret, values = _new_secret(), structs.astuple(key)
    with _changing(settings) as control:
        namesakes = f"SELECT 1 FROM keys WHERE workspace = ? AND name = ? AND {_VALID}"
        if control.rows(namesakes, key.workspace, key.name, key.created_ns):
            raise SpanbookError(
                f"the workspace {key.workspace} has a key named {key.name!r}; give the new one another name"
            )
        control.execute(f"INSERT INTO keys (hash, {_COLUMNS}) VALUES (?{', ?' * len(values)})", hashed(secret), *values)
    return secret


def revoke_key(settings: Settings, key: Key) -> None:
    with _changing(settings) as control:
        control.execute(
            "UPDATE keys SET revoked_ns = ?, revoked_by = ? WHERE workspace = ? AND name = ? AND created_ns = ?",
            *(key.revoked_ns, key.revoked_by, key.workspace, key.name, key.created_ns),
        )


def read_keys(settings: Settings) -> list[Key]:
    """Read the keys of all workspaces, also those that have expired or been revoked."""
    with _reading(settings) as control:
        return [Key(*row) for row in control.rows(f"SELECT {_COLUMNS} FROM keys ORDER BY created_ns, name")]


def workspaces_with_keys(settings: Settings) -> set[str]:
    with _reading(settings) as control:
        return {name for (name,) in control.rows("SELECT DISTINCT workspace FROM keys")}


def start_session(settings: Settings, caller: Caller, seconds: float) -> str:
    """Store who has signed in, and return the secret for their cookie."""
    secret, now_ns = _new_secret(), time.time_ns()
    with _changing(settings) as control:
        control.execute("DELETE FROM sessions WHERE expires_ns <= ?", now_ns)
        values = hashed(secret), msgspec.json.encode(caller).decode(), now_ns + round(seconds * SECOND)
        control.execute("INSERT INTO sessions (hash, caller, expires_ns) VALUES (?, ?, ?)", *values)
    return secret


def end_sessions(settings: Settings, held: list[str]) -> None:
    with _changing(settings) as control:
        control.execute_many("DELETE FROM sessions WHERE hash = ?", [(hashed(secret),) for secret in held])


def read_sessions(settings: Settings) -> list[tuple[Caller, int]]:
    """Give the person and the expiry of each session that is valid now."""
    with _reading(settings) as control:
        return list(_sessions(control).values())


def remove_from_sessions(settings: Settings, name: str, workspaces: Collection[str]) -> None:
    """Take a person's roles in these workspaces out of their sessions. A session that is left with none ends."""
    with _changing(settings) as control:
        theirs = {session: person for session, (person, _) in _sessions(control).items() if person.name == name}
        for session, person in theirs.items():
            if roles := {workspace: role for workspace, role in person.roles.items() if workspace not in workspaces}:
                caller = msgspec.json.encode(structs.replace(person, roles=roles)).decode()
                control.execute("UPDATE sessions SET caller = ? WHERE hash = ?", caller, session)
            else:
                control.execute("DELETE FROM sessions WHERE hash = ?", session)


def read_callers(settings: Settings) -> dict[str, tuple[Caller, int]]:
    """Give the holder and the expiry of each key and session that is valid now, by its hash."""
    now_ns = time.time_ns()
    with _reading(settings) as control:
        keys = {
            row[0]: Key(*row[1:]) for row in control.rows(f"SELECT hash, {_COLUMNS} FROM keys WHERE {_VALID}", now_ns)
        }
        sessions = _sessions(control)
    return sessions | {
        name: (Caller(key.name, {key.workspace: key.role}, tuple(key.origins.split()), key.rate), key.expires_ns)
        for name, key in keys.items()
    }


def _sessions(control: Control) -> dict[str, tuple[Caller, int]]:
    rows = control.rows("SELECT hash, caller, expires_ns FROM sessions WHERE expires_ns > ?", time.time_ns())
    return {session: (msgspec.json.decode(caller, type=Caller), expires_ns) for session, caller, expires_ns in rows}


def _new_secret() -> str:
    return PREFIX + secrets.token_hex(24)


def _reading(settings: Settings) -> AbstractContextManager[Control]:
    return read_control(_of_server(settings))


def _changing(settings: Settings) -> AbstractContextManager[Control]:
    return change_control(_of_server(settings))


def _of_server(settings: Settings) -> Settings:
    return structs.replace(settings, home=server_home(settings), workspace=DEFAULT_WORKSPACE)
