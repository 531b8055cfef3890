"""An index from an id to the turn that wrote it, so that an ingest reads only the segments that may hold its ids.

Ids are random, so without it each lookup would read a part of every segment. A merge leaves it alone: the merged
segment covers the turns of those that it replaces.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection

import msgspec

from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.translation.values import constant
from spanbook.storage.manifest import Manifest, Segment

_INDEXED = {"runs": "run", "calls": "key", "logs": "id", "audit": "id", "content": "run", "scores": "run"}
# An era is this many turns of one family: 24 days at a turn a second. It is dropped once no segment is of it.
_ERA_TURNS = 2**21


def add(server: Server, segment: Segment, turn: int) -> None:
    selects = [
        f"""SELECT '{segment.family} {turn // _ERA_TURNS}', cityHash64(toString(assumeNotNull(`{column}`))), {turn}
        FROM {server.database}.stored_{table} WHERE file = '{segment.name}' AND `{column}` IS NOT NULL"""
        for table, column in _INDEXED.items()
        if table in segment.rows
    ]
    server.run(f"INSERT INTO {server.database}.stored_keys SELECT * FROM ({' UNION ALL '.join(selects)})")


def holders(server: Server, segments: list[Segment], wanted: Collection[str] | Collection[int]) -> list[Segment]:
    # One long text is parsed much faster than a list.
    listed = constant(msgspec.json.encode(list(map(str, wanted))).decode())
    hashes = f"SELECT cityHash64(arrayJoin(JSONExtract({listed}, 'Array(String)')))"
    turns = defaultdict(list)
    for era, turn in server.rows(
        f"SELECT DISTINCT era, turn FROM {server.database}.stored_keys WHERE key IN ({hashes}) ORDER BY turn"
    ):
        turns[era.partition(" ")[0]].append(turn)
    return [each for each in segments if each.turns is None or _has_any(each.turns, turns[each.family])]


def is_needed(era: str, manifest: Manifest, turn: int) -> bool:
    """By the manifest of that turn, or by a later one."""
    family, _, number = era.partition(" ")
    spans = [each.turns for each in manifest.segments if each.family == family and each.turns]
    return int(number) >= min([turn, *(first for first, _ in spans)]) // _ERA_TURNS


def _has_any(span: tuple[int, int], turns: list[int]) -> bool:
    return bisect_left(turns, span[0]) < bisect_left(turns, span[1] + 1)
