"""The first page: the main metrics over time, and by release and slice."""
