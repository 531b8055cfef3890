"""Whether ClickHouse still has what the manifest lists. A shard restored from an older backup would not."""

from spanbook.model.wording import counted
from spanbook.queries.doctor.check import Check
from spanbook.store.clickhouse.tables import PartitionSnapshot
from spanbook.store.snapshot import Snapshot


def shards(snapshot: Snapshot) -> Check:
    assert isinstance(snapshot, PartitionSnapshot)
    segments = snapshot.manifest.segments
    stored = {table: snapshot.stored_rows(table) for table in {table for each in segments for table in each.rows}}
    wrong = [each for each in segments if any(stored[table].get(each.name) != n for table, n in each.rows.items())]
    if wrong:
        detail = f"the shards do not hold the rows that the manifest lists for {counted(len(wrong), 'segment')}"
        return Check("shards", "failed", detail, "restore all the shards from one backup", serious=True)
    return Check("shards", "passed", f"they answer, and hold every row of {counted(len(segments), 'segment')}")
