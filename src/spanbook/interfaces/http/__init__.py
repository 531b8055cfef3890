"""`spanbook serve`: the OTLP collector, its metrics and the HTTP API."""
