"""Read telemetry from outside: other instrumentations' spans, files, and coding agents' logs."""
