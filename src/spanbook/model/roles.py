"""The roles of keys and people, and what each includes."""

from typing import Literal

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
    """Whether a role allows what needs another. What states no role is allowed to nobody."""
    return role is not None and needed is not None and (needed == role or needed in _INCLUDED[role])
