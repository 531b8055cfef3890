"""Short keyed hashes by which runs are compared without their content. They have the form of a prompt's prefix."""

from typing import Any

import msgspec

from spanbook.model.arguments import ONLY_TEXT, identifying_arguments
from spanbook.model.prefix import format_prefix
from spanbook.model.values import as_structure
from spanbook.privacy.keys import Hasher

_encode = msgspec.json.Encoder(order="sorted").encode


def hash_arguments(hasher: Hasher, plain: Any) -> str | None:
    """Hash the name and the value of each argument that says what a call did. None if they cannot be encoded."""
    digests: list[str] = []
    try:
        for name, value in identifying_arguments(plain).items():
            encoded = name.encode()
            digests += hasher.digest(encoded), hasher.digest(encoded + _encode(value))
    except (ValueError, RecursionError):
        return None
    return format_prefix(hasher.key_id, digests or ([ONLY_TEXT] if as_structure(plain) else []))


def hash_whole(hasher: Hasher, plain: Any) -> str:
    digest = hasher.fingerprint(plain)[-16:]
    return format_prefix(hasher.key_id, (digest[:4], digest[4:8], digest[8:12], digest[12:]))
