"""The failure modes that some runs have and earlier ones lack."""

from msgspec import structs

from spanbook.features.shared.filters import RunFilter
from spanbook.features.triage.modes import Modes
from spanbook.features.triage.ranking import Ranking
from spanbook.features.triage.results import MOST_MODES, UNEXPLAINED, NewMode
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import without_gc

# Of each side, the latest so many are ranked, so that a comparison stays quick. Errors are looked for in the rest too.
MOST_RANKED = 5000


@without_gc()
def new_modes(snapshot: Snapshot, base: RunFilter, new: RunFilter, settings: Settings) -> list[NewMode]:
    """List the modes of `new` that no run of `base` has, the commonest first."""
    after = Modes(snapshot, new, Ranking(snapshot, new, settings, MOST_RANKED))
    if not (groups := [group for group in after.groups.values() if group.kind != UNEXPLAINED]):
        return []
    # Errors are found without a ranking.
    ranked = MOST_RANKED if any(group.template is None for group in groups) else 0
    before = Modes(snapshot, base, Ranking(snapshot, base, settings, ranked))
    described = after.describe([group for group in groups if group.id not in before.groups][:MOST_MODES])
    return [
        NewMode(
            **structs.asdict(mode),
            of=after.could_show(after.groups[mode.id]).total(),
            absent_from=before.could_show(after.groups[mode.id]).total(),
        )
        for mode in described
    ]


def modes_first_seen_since(snapshot: Snapshot, where: RunFilter, settings: Settings, since_ns: int) -> list[NewMode]:
    """List the modes of the runs that started at this moment or later, which no earlier run has."""
    earlier = structs.replace(where, since_ns=None, until_ns=since_ns)
    return new_modes(snapshot, earlier, structs.replace(where, since_ns=since_ns), settings)
