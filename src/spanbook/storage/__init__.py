"""The embedded store: immutable Parquet segments, a manifest that lists them, and the fold that writes both."""
