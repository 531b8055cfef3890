"""What a long-lived process remembers of segments, so that one run or the latest few are found without opening all.

It takes nine bytes a run. Learning it costs more than one search, so a command leaves it off.
"""

import os
from heapq import nlargest
from itertools import chain

from msgspec import Struct

from spanbook.store.manifest import Segment
from spanbook.store.snapshot import Snapshot

_PREFIX_LENGTH = 8
_LATEST = 200


class _Facts(Struct):
    # The start of each trace's id, after a newline.
    prefixes: str = ""
    runs: int = 0
    latest_starts: list[int] = []


# By store, then by segment and the number of its dead runs, which is all that can change in one.
_remembered: dict[str, dict[tuple[str, int], _Facts]] = {}


def keep_index(home: str) -> None:
    _remembered.setdefault(home, {})


def holding_prefix(snapshot: Snapshot, prefix: str) -> Snapshot:
    """The tables, without segments that are known to hold no trace whose id starts so."""
    if snapshot.home not in _remembered:
        return snapshot
    wanted = "\n" + prefix[:_PREFIX_LENGTH]
    return snapshot.within(segment for segment, facts in _facts(snapshot) if wanted in facts.prefixes)


def holding_latest(snapshot: Snapshot, limit: int) -> tuple[Snapshot, int | None]:
    """The tables, without segments known to hold none of the latest runs, and the number of all runs if known."""
    if snapshot.home not in _remembered or limit > _LATEST:
        return snapshot, None
    known = [(segment, facts) for segment, facts in _facts(snapshot) if facts.runs]
    earliest = min(nlargest(limit, chain.from_iterable(facts.latest_starts for _, facts in known)), default=0)
    holders = snapshot.within(segment for segment, facts in known if max(facts.latest_starts) >= earliest)
    return holders, sum(facts.runs for _, facts in known)


def _facts(snapshot: Snapshot) -> list[tuple[Segment, _Facts]]:
    segments = {(each.name, len(each.dead)): each for each in snapshot.manifest.segments if "runs" in each.rows}
    known, learnt = _remembered[snapshot.home], {}
    if unknown := [segment for key, segment in segments.items() if key not in known]:
        for file, prefixes, runs, starts in snapshot.within(unknown).rows(
            f"""SELECT file, string_agg(chr(10) || left(run, {_PREFIX_LENGTH}), ''), count(*) FILTER (is_run),
            max(start_ns, {_LATEST}) FILTER (is_run) FROM traces GROUP BY file"""
        ):
            learnt[os.path.basename(file).partition(".")[0]] = _Facts(prefixes, runs, starts or [])
    # Replaced whole, so that threads need no lock and merged segments are forgotten.
    known = _remembered[snapshot.home] = {key: known.get(key) or learnt.get(key[0], _Facts()) for key in segments}
    return [(segment, known[key]) for key, segment in segments.items()]
