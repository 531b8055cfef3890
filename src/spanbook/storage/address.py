"""Parse the URL of a store. No message repeats any of it that may be a password."""

import os
import re
from urllib.parse import parse_qsl, unquote, urlsplit
from zlib import crc32

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.settings import Settings

_FORM = "clickhouse://user:password@host:8123/database?cluster=NAME"
_OPTIONS = ("cluster", "ca_cert")


class Address(Struct, frozen=True):
    secure: bool
    host: str
    port: int
    database: str
    user: str
    password: str
    cluster: str = ""
    # A PEM file of the authorities to trust, in place of the system's.
    ca_cert: str | None = None

    def __repr__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"clickhouse{'s' if self.secure else ''}://{host}:{self.port}/{self.database}"


def parse_address(url: str) -> Address:
    try:
        parts = urlsplit(url)
        port, options = parts.port, dict(parse_qsl(parts.query))
    except ValueError:
        raise _wrong("its host or port cannot be read") from None
    database, secure = parts.path.strip("/"), parts.scheme == "clickhouses"
    if "@" in parts.path + parts.query or "#" in url or not parts.hostname:
        raise _wrong("its host cannot be read")
    if not re.fullmatch(r"[A-Za-z0-9_-]+", database):
        raise _wrong("it must end in a database's name, of letters, digits, _ and -")
    if not options.keys() <= set(_OPTIONS):
        raise _wrong(f"its only options are {' and '.join(_OPTIONS)}")
    if "ca_cert" in options and not secure:
        raise _wrong("ca_cert needs clickhouses://")
    if "ca_cert" in options and not os.path.isfile(options["ca_cert"]):
        raise SpanbookError(f"the ca_cert of SPANBOOK_STORE, {options['ca_cert']}, is not a file")
    user, password = unquote(parts.username or "default"), unquote(parts.password or "")
    return Address(secure, parts.hostname, port or (8443 if secure else 8123), database, user, password, **options)


def store_place(settings: Settings) -> str:
    """Say where the data is, for a message, without the password."""
    return settings.home if settings.store is None else str(parse_address(settings.store))


def store_tag(settings: Settings) -> str:
    """Return a short name for the store that is the same whichever shard the URL names."""
    if settings.store is None:
        return "embedded"
    return f"{crc32(parse_address(settings.store).database.encode()):08x}"


def _wrong(why: str) -> SpanbookError:
    return SpanbookError(
        f"the setting `store` (SPANBOOK_STORE) is wrong: {why}. The form is {_FORM}, with any of /?#@[] in the "
        "password percent-encoded"
    )
