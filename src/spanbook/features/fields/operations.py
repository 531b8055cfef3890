"""The operation that lists the fields."""

from typing import TYPE_CHECKING

from spanbook.features.shared.operation import Query
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.features.fields import listing
    from spanbook.storage.snapshot import Snapshot


class Fields(Query["listing.FieldList"], frozen=True):
    """List the fields that runs can be filtered, grouped and sorted by. Any kept attribute can be used like them."""

    command, rows = "fields", "fields"
    needs = "viewer"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "listing.FieldList":
        from spanbook.features.fields.listing import list_fields

        return list_fields()
