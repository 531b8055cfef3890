"""The hash that gives rows their ids and keys. It is stored, so it must not change."""

from hashlib import blake2b


def hash64(data: bytes) -> int:
    """Hash bytes to a number that fits a signed 64-bit column."""
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)
