"""The roles of keys and people, and what each includes."""

from typing import Literal

from msgspec import Struct

Role = Literal["sender", "feedback", "viewer", "reader", "reviewer", "admin"]

_INCLUDED: dict[Role, tuple[Role, ...]] = {
    "sender": (),
    "feedback": (),
    "viewer": (),
    "reader": ("viewer",),
    "reviewer": ("viewer", "reader", "feedback"),
    "admin": ("viewer", "reader", "feedback", "reviewer", "sender"),
}
ROLES = tuple(_INCLUDED)


def includes(role: Role | None, needed: Role | None) -> bool:
    """Whether a role may do what needs the role `needed`. If either is None, it may not."""
    return role is not None and needed is not None and (needed == role or needed in _INCLUDED[role])


class Caller(Struct, frozen=True):
    """Who is asking a server: a key, a person, or the holder of one of the two tokens, who has no name."""

    name: str | None
    # By workspace.
    roles: dict[str, Role]
    # For the role `feedback`: the sites whose pages may use the key, and its scores a minute.
    origins: tuple[str, ...] = ()
    rate: int = 0
