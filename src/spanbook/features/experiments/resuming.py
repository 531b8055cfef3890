"""Go on with an experiment where it stopped, or start it anew."""

from msgspec import structs

from spanbook.analysis.fields import NO_VALUE
from spanbook.errors import SpanbookError
from spanbook.features.shared.filters import RunFilter
from spanbook.model import attrs
from spanbook.storage.control.experiments import Ledger, Setup
from spanbook.storage.snapshot import one_of
from spanbook.storage.store import Store

_RUNS_AT_ONCE = 5000


def resume(store: Store, ledger: Ledger, where: RunFilter, setup: Setup, *, restart: bool) -> None:
    """Leave in the release only the attempts that were finished, and with `restart` none."""
    if restart or (earlier := ledger.setup()) is None:
        ledger.begin(setup)
    elif earlier != setup:
        raise SpanbookError(
            f"{where.service} was tried as {where.release} with {_difference(earlier, setup)}; "
            "give a new --release, or add --restart to replace those attempts"
        )
    condition, parameters = where.sql()
    with store.read() as snapshot:
        stored = {run for (run,) in snapshot.rows(f"SELECT run FROM runs WHERE {condition}", parameters)}
    unwanted = sorted(stored - ledger.runs())
    for start in range(0, len(unwanted), _RUNS_AT_ONCE):
        _set_aside(store, unwanted[start : start + _RUNS_AT_ONCE])


def _difference(earlier: Setup, setup: Setup) -> str:
    if earlier.version != setup.version:
        return f"version {earlier.version} of the data set, not {setup.version}"
    if earlier.version_ns != setup.version_ns:
        return "a data set of that name that has been deleted"
    return "another task, or an earlier form of it" if earlier.task != setup.task else "other evaluators"


def _set_aside(store: Store, run_ids: list[str]) -> None:
    """Take runs out of their release. They stay in the store, since what they cost was spent."""
    with store.read() as snapshot:
        heads = list(snapshot.structs("spans", f"parent_id IS NULL AND {one_of('run', run_ids)}"))
    store.add(
        structs.replace(head, attributes=head.attributes | {attrs.RELEASE: NO_VALUE}, revision=head.revision + 1)
        for head in heads
    )
