"""The ClickHouse engine: each segment is a partition, spread over the shards by run."""
