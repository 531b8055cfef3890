"""Copy a store's telemetry into a new embedded store, while the first is in use."""

from spanbook.storage.store import Progress, Store


def copy_telemetry(source: Store, copy: Store, progress: Progress) -> list[str]:
    """Copy all that has been acknowledged by now. Returns notes on whatever could not be reached or checked."""
    if source.settings.store is None:
        from spanbook.storage.parquet.backup import copy_files

        copy_files(source.home, copy.home, progress)
        return []
    from spanbook.storage.clickhouse.backup import copy_tables, wait_for_collectors
    from spanbook.storage.clickhouse.snapshot import ClickHouseSnapshot

    source.refresh(progress)
    with source.read() as snapshot:
        if not isinstance(snapshot, ClickHouseSnapshot):
            return []
        notes = wait_for_collectors(snapshot.server, source.home)
        # As a writer sees them, with no size remembered and no run marked as behind.
        tables = ClickHouseSnapshot(snapshot.server, source.home, "", marks_behind=False)
        notes += copy_tables(tables, copy.writing, progress)
    return [f"{source.settings.workspace}: {note}" for note in notes]
