"""OTLP out: a thread that sends what the journal holds. The SDK loads it only when an endpoint is set."""
