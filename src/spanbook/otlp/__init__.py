"""OTLP protobuf and JSON, to and from records."""
