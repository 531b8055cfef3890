"""The HTTP proxy that the usual variables name."""

from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.sdk.export.destination import Target, basic_credentials, is_loopback


class Proxy(Struct):
    host: str
    port: int
    headers: dict[str, str]


def find_proxy(target: Target) -> Proxy | None:
    """Find the proxy for a target. Loopback has none, since to a proxy that means its own machine."""
    scheme = "https" if target.secure else "http"
    url = getproxies_environment().get(scheme)
    if url is None or is_loopback(target.host) or proxy_bypass(target.address):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme == "http" and parts.hostname:
            headers = {} if parts.username is None else {"proxy-authorization": basic_credentials(parts)}
            return Proxy(parts.hostname, parts.port or 80, headers)
    except ValueError:
        pass
    raise SpanbookError(f"{scheme.upper()}_PROXY must be like http://host:3128, or NO_PROXY must name {target.host}")
