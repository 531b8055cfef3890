"""The names of a call's extras: whatever bears on its price besides the token buckets.

An extra under any other name is something that a reply held and that we do not understand. It has no rate, and so it
makes the cost an estimate.
"""

from collections.abc import Mapping

from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.values import as_structure

Extras = dict[str, float]

# Parts of a bucket. The names are those of `genai-prices`, where it has the unit.
MEDIA = ("audio", "image", "video")
INPUT = {medium: f"input_{medium}_tokens" for medium in MEDIA}
CACHED = {medium: f"cache_{medium}_read_tokens" for medium in MEDIA}
OUTPUT = {medium: f"output_{medium}_tokens" for medium in MEDIA}
CACHE_WRITE_12H = "cache_write_12h_tokens"
# What a provider's total held beyond its other counts. It is counted as reasoning.
UNEXPLAINED = "unexplained_tokens"

# Billed beside the buckets.
CITATIONS = "output_citation_tokens"
FILE_SEARCHES = "storage_searches"

# Flags.
UNRECONCILED = "unreconciled_counts"
# Calls within the call, which whoever read its usage did not count as calls of their own.
INNER_CALLS = "iterations"
# The counts are those of the whole run, whose source has none for each call.
RUN_TOTAL = "run_total"
# Its source does not say what was read from the cache, which costs less.
UNREPORTED_CACHE = "unreported_cache_reads"
# Its source may have counted cache writes, which cost more, as plain input.
UNREPORTED_WRITES = "unreported_cache_writes"
# A tier was asked for, and the reply does not say that the call was served at it.
UNCONFIRMED_TIER = "unconfirmed_tier"
# Its source adds a few tokens to the output of a stream.
OVERSTATED_OUTPUT = "overstated_stream_output"
US_ONLY = "us_only_inference"
REGIONAL = "regional_endpoint"
# A refusal that the provider does not bill, and one of which we cannot tell.
WAIVED, MAYBE_WAIVED = "waived_refusal", "refusal"

# One is enough to mark a cost, and each is stored with the call.
MOST = 24


def add_extras(attributes: Attributes, extras: Mapping[str, float]) -> None:
    if extras:
        known = as_structure(attributes.get(attrs.USAGE_EXTRAS))
        attributes[attrs.USAGE_EXTRAS] = {**(known if isinstance(known, dict) else {}), **extras}
