"""Count a call that several runs describe in only one of them, with the usage of the copy nearest the wire."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from spanbook.analysis.calls import Call
from spanbook.analysis.duplicate_ids import Claim, best_usage, same_calls
from spanbook.analysis.pruned import PrunedRun
from spanbook.analysis.rows import CallRow
from spanbook.analysis.run import Run
from spanbook.analysis.summary import call_row
from spanbook.storage.deduplication_by_time import StandaloneCalls
from spanbook.storage.snapshot import Snapshot, one_of

# A cached answer can be claimed by any number of runs. Its owner is among the earliest.
_COPIES_PER_KEY = 100


class _Claimant(Struct, gc=False):
    row: CallRow
    # None for a run that is in the store and is not being ingested.
    call: Call | CallRow | None


class Deduplicator:
    """Decides which copy of each call counts, among the runs being ingested and those that are stored."""

    def __init__(self) -> None:
        self._ingesting: dict[int, list[tuple[Run | PrunedRun, Call | CallRow]]] = defaultdict(list)
        self._stored: dict[int, list[CallRow]] = defaultdict(list)
        self._run_ids: set[str] = set()
        self._standalone_calls = StandaloneCalls()

    def add(self, runs: Sequence[Run | PrunedRun], stored: Snapshot | None) -> set[str]:
        """Add runs that are being ingested. Returns the runs in `stored` that must be analysed again with them."""
        new_keys = set()
        for run in runs:
            self._run_ids.add(run.id)
            for call in run.calls:
                if call.key is not None:
                    if call.key not in self._ingesting:
                        new_keys.add(call.key)
                    self._ingesting[call.key].append((run, call))
        if new_keys and stored is not None:
            self._fetch(new_keys, stored)
        self._standalone_calls.add((run for run in runs if isinstance(run, Run)), stored)
        self._standalone_calls.add_rows(
            (row for run in runs if isinstance(run, PrunedRun) for row in run.calls), stored
        )
        return {
            claimant.row.run
            for owner, *copies in self._duplicates()
            for claimant in (owner, *(copy for copy in copies if copy.row.counted))
            if claimant.call is None
        }

    def settle(self) -> set[str]:
        """Mark the copies, once `add` asks for no more runs. Returns the runs that have a call with copies."""
        with_copies: set[str] = set()
        for claimants in self._duplicates():
            _settle(claimants)
            with_copies.update(each.row.run for each in claimants)
        return with_copies

    def _fetch(self, keys: set[int], stored: Snapshot) -> None:
        if holders := stored.holding("claims", condition := one_of("key", keys)):
            earliest = f"row_number() OVER (PARTITION BY key ORDER BY rank, start_ns, run) <= {_COPIES_PER_KEY}"
            for row in holders.structs("claims", f"{condition} QUALIFY counted OR {earliest}"):
                self._stored[row.key].append(row)

    def _duplicates(self) -> Iterable[list[_Claimant]]:
        """Yield the copies of each call that an incoming run shares with another run, the one that counts first."""
        for owner, copy in self._standalone_calls.pairs(self._run_ids):
            yield [_Claimant(*owner), _Claimant(*copy)]
        for key, incoming in self._ingesting.items():
            if len(incoming) == 1 and key not in self._stored:
                continue
            stored = [row for row in self._stored.get(key, ()) if row.run not in self._run_ids]
            if not stored and all(run is incoming[0][0] for run, _ in incoming):
                continue
            claimants = [_Claimant(_row(run, call), call) for run, call in incoming]
            claimants += [_Claimant(row, None) for row in stored]
            yield from _copies_among(claimants)


def settle_rows(rows: Iterable[CallRow]) -> list[CallRow]:
    """Mark the copies among calls that are matched by id alone. Returns those that count in a copy's place."""
    by_key: dict[int | None, list[CallRow]] = defaultdict(list)
    for row in rows:
        by_key[row.key].append(row)
    owners = []
    for key, alike in by_key.items():
        if key is not None and len(alike) > 1 and any(row.run != alike[0].run for row in alike):
            for claimants in _copies_among([_Claimant(row, row) for row in alike]):
                _settle(claimants)
                owners.append(claimants[0].row)
    return owners


def _copies_among(claimants: list[_Claimant]) -> Iterator[list[_Claimant]]:
    """Yield the copies of each call that has one key, the one that counts first."""
    for same in same_calls([(_claim(each.row), each) for each in sorted(claimants, key=_precedence)]):
        if len(same) > 1 and any(each.call is not None for each in same):
            yield sorted(same, key=_precedence)


def _settle(claimants: list[_Claimant]) -> None:
    """Count only the first of a call's copies, with the best usage that any has."""
    owner, *copies = claimants
    for copy in copies:
        if copy.call is not None:
            copy.call.counted = False
    if owner.call is not None and owner.call.charges:
        rows = (each.row for each in claimants if each.row.charges)
        nearest = sorted(rows, key=lambda row: (-row.nearness, row.is_langchain_stream))
        believed = nearest[best_usage([row.last_usage for row in nearest])]
        owner.call.charges = (*owner.call.charges[:-1], believed.charges[-1])


def _row(run: Run | PrunedRun, call: Call | CallRow) -> CallRow:
    """Return a call's row. A run whose spans are deleted has rows already."""
    if isinstance(call, CallRow):
        return call
    assert isinstance(run, Run)
    return call_row(run, call)


def _precedence(claimant: _Claimant) -> tuple[int, int, str, str]:
    return claimant.row.rank, claimant.row.start_ns, claimant.row.run, claimant.row.span_id


def _claim(row: CallRow) -> Claim:
    end = None if row.duration_ns is None else row.start_ns + row.duration_ns
    return Claim(row.key or 0, row.start_ns, end, row.last_usage, row.nearness, row.route)
