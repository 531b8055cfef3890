"""Keep the tables, in Parquet files or ClickHouse. Other packages start from `store.Store` and `snapshot.Snapshot`."""
