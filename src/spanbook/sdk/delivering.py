"""The way in to `delivery`, which is loaded only when an endpoint is set."""

from typing import TYPE_CHECKING

from spanbook.errors import SpanbookError
from spanbook.sdk.stderr import warn
from spanbook.settings import Settings, has_endpoint

if TYPE_CHECKING:
    from spanbook.sdk.export.exporter import Courier


def find_courier(settings: Settings, strict: bool) -> "Courier | None":
    """An endpoint that cannot be used is reported, and the program still records to its own store."""
    if not has_endpoint(settings):
        return None
    from spanbook.sdk.export.destination import find_destination
    from spanbook.sdk.export.exporter import Courier

    try:
        destination = find_destination(settings)
        return None if destination is None else Courier(settings, destination, warn)
    except SpanbookError as error:
        if strict:
            raise
        warn(f"not delivering: {error}")
        return None
