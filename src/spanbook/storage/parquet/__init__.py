"""The embedded engine: DuckDB in memory, over Parquet files in the store's folder."""
