"""`spanbook copy`: move an embedded store to ClickHouse."""
