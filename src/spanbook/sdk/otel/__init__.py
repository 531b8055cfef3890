"""The bridge to OpenTelemetry's SDK. It loads only when `span_processor` is called."""
