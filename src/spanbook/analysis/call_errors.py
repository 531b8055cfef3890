"""The class of a call's error, and whether that means that the provider refused the request."""

import re

from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.values import as_count, as_text

# How clients and providers name an answer with a status of 400 or more, where the status itself is not recorded.
_REFUSAL = (
    r"(?i)rate_?limit|too_?many_?requests|throttl|overloaded|resource_?exhausted|insufficient_quota|authentication"
    r"|permission_?denied|bad_?request|invalid_?request|context_length_exceeded|internal_?server|service_?unavailable"
)


def error_type(attributes: Attributes) -> str | None:
    """Return the HTTP status of a failure, or else its `error.type`."""
    if (status := as_count(attributes.get(attrs.HTTP_STATUS)) or 0) >= 400:
        return str(status)
    named = as_text(attributes.get(attrs.ERROR_TYPE))
    return None if named == "_OTHER" else named


def was_refused(attributes: Attributes) -> bool:
    """Whether the provider answered with an error in place of a reply."""
    if status := as_count(attributes.get(attrs.HTTP_STATUS)):
        return status >= 400
    named = error_type(attributes) or ""
    return bool(re.fullmatch(r"[45]\d\d", named) or re.search(_REFUSAL, named))
