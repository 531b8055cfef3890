"""Name a run that may no longer be in the store."""

from spanbook.features.shared.lookup import find_run
from spanbook.storage.store import Store
from spanbook.storage.tombstones import Tombstones


def run_id_of(store: Store, reference: str) -> str:
    """The whole id of a stored run. A forgotten run is known only by its whole id."""
    with store.read() as snapshot:
        return reference if Tombstones(store.home).has_run(reference) else find_run(snapshot, reference).row.run
