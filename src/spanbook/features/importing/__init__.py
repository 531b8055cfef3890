"""`spanbook import`: read files and coding agents' logs into the store."""
