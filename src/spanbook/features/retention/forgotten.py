"""Name a run that may no longer be in the store."""

from spanbook.features.shared.lookup import find_run, scores_of
from spanbook.model.values import storable
from spanbook.storage.control.datasets import has_cases
from spanbook.storage.store import Store
from spanbook.storage.tombstones import Tombstones


def run_id_of(store: Store, reference: str) -> str:
    """The whole id of a run. One that is forgotten, or has only scores or cases, is known only by its whole id."""
    with store.read() as snapshot:
        if len(whole := storable(reference).lower().replace("-", "")) == 32 and scores_of(snapshot, whole):
            return whole
        is_known = Tombstones(store.home).has_run(reference) or has_cases(store.settings, reference)
        return reference if is_known else find_run(snapshot, reference).row.run
