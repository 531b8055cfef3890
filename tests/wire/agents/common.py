"""What the example agents share. They know nothing of Spanbook, unless asked to turn on OpenInference."""

import importlib
import os
import sys

QUESTION = "What is the weather in Oslo and in Lima?"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
STREAM = "stream" in sys.argv


def weather(city: str) -> str:
    """Tell the weather in a city."""
    return f"Sunny in {city}"


def instrument(module, name):
    if "openinference" in sys.argv:
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        import spanbook

        provider = TracerProvider()
        provider.add_span_processor(spanbook.span_processor())
        trace.set_tracer_provider(provider)
        # The instrumentor takes the place of the framework's own exporter.
        os.environ.pop("OPENAI_AGENTS_DISABLE_TRACING")
        getattr(importlib.import_module(f"openinference.instrumentation.{module}"), name)().instrument()
