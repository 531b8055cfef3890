"""What a host's name says about the price of a call to it."""

import re
from functools import lru_cache

# Addresses that the internet does not route, and names that only a private network resolves.
_PRIVATE = (
    r"(?:127|10|0|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(?:\.\d+){2,3}"
    r"|[^.:]+|.+\.(?:localhost|local|internal|lan|home\.arpa|svc|ts\.net)|\[?(?:::1|f[cde][0-9a-f]{2}:[0-9a-f:]+)\]?"
)
_REGIONAL = r"[a-z]+\.api\.openai\.com|(?!global-).+-aiplatform\.googleapis\.com|aiplatform\..+\.rep\..+"


@lru_cache(maxsize=256)
def is_private(host: str) -> bool:
    """Whether a host is on the user's own machine or network."""
    return re.fullmatch(_PRIVATE, host.lower()) is not None


@lru_cache(maxsize=256)
def is_regional(host: str) -> bool:
    """Whether a host keeps calls within a region, for which OpenAI and Vertex AI charge more on some models."""
    return re.fullmatch(_REGIONAL, host) is not None
