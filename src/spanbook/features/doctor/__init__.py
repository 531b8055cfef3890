"""Is the observability broken? Each check tries something, or reads it from the data."""
