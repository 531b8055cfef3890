"""Why a record of a log cannot be used or trusted, in words that hold none of its text."""

import json
import re
from collections.abc import Collection

import msgspec

from spanbook.settings import explain_invalid

# An absent cache count is 0, so without this the bill would be wrong and look whole.
MOVED_COUNT = "a token count is missing, or has a name that is not known"
MOVED_TOOL = "a tool call or its result is in a record of an unknown type"
NO_COUNTS = "no response has token counts"
NAMELESS_CALL = "a tool call has no id or no name"
NAMELESS_RESULT = "a tool result names no call"
UNASKED_RESULT = "a tool has a result, but no response asks for one"
NEW_VERSION = "the version of its format is not known"
NOT_JSON = "it is not valid JSON"
HALF_WRITTEN = "the last line was only half written"
CR_ALONE = "its lines end with CR alone; save it with LF"

_CACHE_COUNT = re.compile(rb'"(\w*[cC]ach\w*)":\s*[1-9]')


def explain(error: Exception) -> str:
    if isinstance(error, msgspec.ValidationError):
        return f"its format has changed: {explain_invalid(error)}"
    return NOT_JSON if isinstance(error, json.JSONDecodeError | msgspec.DecodeError) else str(error)


def has_unknown_cache_count(usage: msgspec.Raw, known: Collection[str]) -> bool:
    return any(name.decode() not in known for name in _CACHE_COUNT.findall(usage))
