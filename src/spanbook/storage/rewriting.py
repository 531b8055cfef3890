"""Work stored runs out again, in batches that each commit by themselves, so that other writers get their turn."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

import msgspec

from spanbook.model.batches import batched_by_size
from spanbook.storage.engine import Progress
from spanbook.storage.schema import HAS_SPANS
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.spool import BATCH_RECORDS, BATCH_RUNS
from spanbook.storage.store import Store


class Reanalyzed(msgspec.Struct):
    runs: int = 0
    # Those whose summary or findings are now different.
    changed: int = 0
    # Those left as they were, because their spans are deleted.
    without_spans: int = 0
    # The coding sessions that were then read again from their logs.
    sessions: int = 0


def reanalyze(store: Store, progress: Progress) -> Reanalyzed:
    """Give every run that has its spans today's counts and findings. A call whose counts hold keeps its price."""
    result = Reanalyzed()

    def choose(tables: Snapshot) -> list[tuple[str, int]]:
        result.without_spans += tables.rows(f"SELECT count(*) FROM runs WHERE NOT ({HAS_SPANS})")[0][0]
        return tables.rows(f"SELECT run, spans FROM traces WHERE spans > 0 AND {HAS_SPANS}")

    for run_ids in chosen_batches(store, choose, progress):
        with store.writing() as transaction:
            chosen = one_of("run", run_ids)
            before = {row.run: row for row in transaction.snapshot.structs("runs", chosen)}
            transaction.analyse(again=run_ids)
            for row in transaction.snapshot.structs("runs", chosen):
                result.runs += 1
                result.changed += row != before.get(row.run)
            transaction.commit()
    return result


def chosen_batches(
    store: Store, choose: Callable[[Snapshot], Iterable[tuple[str, int]]], progress: Progress
) -> Iterator[set[str]]:
    """Yield run ids, as many at a time as one commit takes.

    `choose` is given a part of the store at a time, and returns runs with their numbers of spans.
    """
    # The ids of a whole store wait on disk.
    with tempfile.TemporaryFile() as waiting:
        with store.read() as snapshot:
            count = 0
            chosen = (run for part in snapshot.parts() for run in choose(part))
            for batch in batched_by_size(chosen, itemgetter(1), BATCH_RECORDS, BATCH_RUNS):
                waiting.write(msgspec.json.encode([run_id for run_id, _ in batch]) + b"\n")
                count += 1
        waiting.seek(0)
        for done, line in enumerate(waiting, 1):
            yield msgspec.json.decode(line, type=set[str])
            progress(done, count)
