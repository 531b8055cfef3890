"""The attributes that label every run of a process, such as its service and release."""

import os

from spanbook.model import attrs
from spanbook.model.records import Attributes


def deployment_attributes(service: str | None, release: str | None, environment: str | None) -> Attributes:
    named = {attrs.SERVICE: service, attrs.RELEASE: release, attrs.ENVIRONMENT: environment}
    return {name: value for name, value in named.items() if value is not None}


def resource_from_environment() -> Attributes:
    """Read OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME. As in stock SDKs, an item that is no pair is passed over."""
    resource: Attributes = {}
    if text := os.environ.get("OTEL_RESOURCE_ATTRIBUTES"):
        from urllib.parse import unquote

        pairs = [map(str.strip, item.split("=", 1)) for item in text.split(",") if "=" in item]
        resource = {unquote(name): unquote(value) for name, value in pairs if name and value}
    if "deployment.environment" in resource:
        resource.setdefault(attrs.ENVIRONMENT, resource.pop("deployment.environment"))
    if service := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        resource[attrs.SERVICE] = service
    return resource
