"""Make, list and revoke keys, and list and end the sessions of people who have signed in."""

import re
import time
from collections.abc import Sequence
from datetime import date, datetime, timedelta, tzinfo
from typing import Literal

from msgspec import Struct, structs

from spanbook.errors import NotFound, SpanbookError
from spanbook.features.shared.figures import moment
from spanbook.files import make_folder
from spanbook.model.records import SECOND
from spanbook.model.roles import ROLES, Role
from spanbook.model.wording import listed
from spanbook.settings import Settings, age_ns
from spanbook.storage.control import keys
from spanbook.storage.control.keys import NEVER, Key
from spanbook.storage.reading_as import asker_name

FEEDBACK_A_MINUTE = 60
_NAME = re.compile(r"\w[\w .@+-]{0,63}")
_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?")
_USUAL_PORTS = {"http": ":80", "https": ":443"}


class KeyEntry(Struct):
    name: str
    workspace: str
    role: str
    state: Literal["valid", "expired", "revoked"]
    created: datetime
    # Null for the command line.
    created_by: str | None
    expires: datetime | None
    revoked: datetime | None
    revoked_by: str | None
    # For the role `feedback`: the sites whose pages may use it, and its scores a minute.
    origins: list[str]
    rate: int | None


class NewKey(KeyEntry):
    # Shown this once.
    key: str


class SignedIn(Struct):
    name: str
    workspace: str
    role: str
    expires: datetime


class KeyList(Struct):
    keys: list[KeyEntry]
    people: list[SignedIn]


class Revoked(Struct):
    kind: Literal["key", "person"]
    name: str
    workspaces: list[str]
    # A key may have expired before.
    state: str = "revoked"


def create_key(
    settings: Settings,
    name: str,
    role: str,
    expires: str | None,
    zone: tzinfo | None,
    origins: Sequence[str],
    rate: int | None,
) -> NewKey:
    if not _NAME.fullmatch(name := name.strip()):
        raise SpanbookError("a key's name has up to 64 letters, digits, spaces and any of . @ + _ -")
    if "@" in name and settings.oidc is not None:
        raise SpanbookError("people sign in here under their email addresses, so a key's name cannot have an @")
    if (known_role := _role(role)) != "feedback" and (origins or rate):
        raise SpanbookError("only a key with the role `feedback` has origins and a rate")
    rate = rate or (FEEDBACK_A_MINUTE if known_role == "feedback" else 0)
    sites, now_ns = " ".join(dict.fromkeys(map(_origin, origins))), time.time_ns()
    key = Key(settings.workspace, name, known_role, sites, rate, now_ns, asker_name())
    if expires is not None:
        key.expires_ns = _expiry_ns(expires.strip(), now_ns, zone)
    secret = keys.add_key(settings, key)
    make_folder(settings.home)
    return NewKey(**structs.asdict(_entry(key)), key=secret)


def list_keys(settings: Settings, *, of_all: bool = False) -> KeyList:
    """List the keys and people of the settings' workspace, or `of_all` workspaces. Valid keys come first."""
    entries = map(_entry, _keys(settings, of_all))
    valid_first = sorted(entries, key=lambda each: (each.state != "valid", each.workspace, each.name))
    return KeyList(valid_first, _people(settings, of_all))


def revoke_key(settings: Settings, name: str, *, of_all: bool = False) -> Revoked:
    """Revoke the valid key of this name, or else sign out the person who has it."""
    name, now_ns = name.strip(), time.time_ns()
    named = [key for key in _keys(settings, of_all) if key.name == name]
    if len(valid := [key for key in named if key.is_valid(now_ns)]) > 1:
        workspaces = listed([key.workspace for key in valid], 8)
        raise SpanbookError(f"there are keys named {name!r} in {workspaces}; choose one with --workspace")
    if valid:
        keys.revoke_key(settings, structs.replace(valid[0], revoked_ns=now_ns, revoked_by=asker_name()))
        return Revoked("key", name, [valid[0].workspace])
    if sessions := [each for each in _people(settings, of_all) if each.name.lower() == name.lower()]:
        signed_out = Revoked("person", sessions[0].name, sorted({each.workspace for each in sessions}))
        keys.remove_from_sessions(settings, signed_out.name, signed_out.workspaces)
        return signed_out
    if not named:
        raise NotFound(f"there is no key named {name!r}, nor a person signed in so; see `spanbook keys list`")
    return Revoked("key", name, [named[-1].workspace], _entry(named[-1]).state)


def _keys(settings: Settings, of_all: bool) -> list[Key]:
    return [key for key in keys.read_keys(settings) if of_all or key.workspace == settings.workspace]


def _people(settings: Settings, of_all: bool) -> list[SignedIn]:
    """List who is signed in, once for each workspace and role, with the end of their last session."""
    last_ends = {
        (workspace, person.name or "", role): expires_ns
        for person, expires_ns in sorted(keys.read_sessions(settings), key=lambda session: session[1])
        for workspace, role in person.roles.items()
        if of_all or workspace == settings.workspace
    }
    return [SignedIn(name, workspace, role, moment(end)) for (workspace, name, role), end in sorted(last_ends.items())]


def _entry(key: Key) -> KeyEntry:
    return KeyEntry(
        key.name,
        key.workspace,
        key.role,
        "valid" if key.is_valid(time.time_ns()) else "revoked" if key.revoked_ns else "expired",
        moment(key.created_ns),
        key.created_by,
        None if key.expires_ns == NEVER else moment(key.expires_ns),
        None if key.revoked_ns is None else moment(key.revoked_ns),
        key.revoked_by,
        key.origins.split(),
        key.rate or None,
    )


def _role(text: str) -> Role:
    for role in ROLES:
        if role == text.strip().lower():
            return role
    raise SpanbookError(f"{text!r} is not a role; the roles are {', '.join(ROLES)}")


def _origin(text: str) -> str:
    """Write an origin as a browser sends it."""
    if not (match := _ORIGIN.fullmatch(text.strip().lower())):
        raise SpanbookError(f"{text!r} is not an origin, such as https://shop.example.org, with no path and no *")
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == _USUAL_PORTS[scheme] else port}"


def _expiry_ns(text: str, now_ns: int, zone: tzinfo | None) -> int:
    if (age := age_ns(text)) is not None:
        expires_ns = now_ns + age
    else:
        try:
            # A key works through the whole of its last day.
            end = datetime.fromisoformat(text) + timedelta(days=_is_date(text))
            expires_ns = round((end if end.tzinfo else end.replace(tzinfo=zone)).timestamp()) * SECOND
        except (ValueError, OverflowError):
            raise SpanbookError(f"{text!r} is not an age such as 90d, a date or an ISO time") from None
    if not now_ns < expires_ns < NEVER:
        raise SpanbookError(f"a key cannot expire at {text!r}; give a time in the future, before the year 2262")
    return expires_ns


def _is_date(text: str) -> bool:
    return len(text) <= len(date.max.isoformat())
