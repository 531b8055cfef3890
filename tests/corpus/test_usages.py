"""Real usage objects, read and priced as `genai-prices` does it."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest

from spanbook.analysis.rows import CallRow
from spanbook.model import attrs
from spanbook.pricing.charges import read_charge
from spanbook.pricing.extras import UNEXPLAINED
from spanbook.pricing.pricer import Pricer
from spanbook.pricing.usage import read_usage
from spanbook.pricing.usage_reader import usage_attributes

NOW = datetime(2026, 12, 20, 12, tzinfo=UTC)
# The field by which each flavour's own shape is known. The list also tries each on shapes that it misreads.
SHAPES = {"chat": "completion_tokens", "responses": "input_tokens_details", "anthropic": "cache_read_input_tokens"}


def priced_pairs(corpus):
    for entry in json.loads((corpus / "usages" / "usages.json").read_text()):
        body = entry["body"]
        raw = body.get("usage") or body.get("usageMetadata") or body["meta"]
        for extractor in (each for found in entry["extracted"] for each in found["extractors"]):
            flavour = extractor["api_flavor"]
            fits = "completion_tokens" not in raw and "prompt_tokens" in raw if flavour == "embeddings" else True
            if "input_price" in extractor and fits and SHAPES.get(flavour, next(iter(raw))) in raw:
                yield entry["model"], body, raw, extractor["provider_id"], flavour


def is_misread_by_the_list(raw, found, theirs):
    """Its readers miss Mistral's cache count, Claude's searches on a cloud, and thoughts that only a total shows."""
    misses_searches = found.get(attrs.WEB_SEARCHES, 0) > theirs.usage.reported_value("web_searches")
    return misses_searches or raw.get("num_cached_tokens") or UNEXPLAINED in found.get(attrs.USAGE_EXTRAS, ())


def test_every_usage_that_the_list_can_price_costs_the_same_here(corpus):
    pricer, compared, marked = Pricer(), 0, 0
    for model, body, raw, provider, flavour in priced_pairs(corpus):
        found = usage_attributes(raw) | {attrs.RESPONSE_MODEL: model, attrs.PROVIDER: provider}
        # The list reads neither the provider's own charge nor the tier.
        found.pop(attrs.REPORTED_USD, None)
        found.pop(attrs.SERVICE_TIER, None)
        charges = (read_charge(found, read_usage(found)),)
        price = pricer.price(CallRow("", "", "llm", model, int(NOW.timestamp()) * 10**9, 0, charges=charges))
        theirs = genai_prices.extract_usage(body, provider_id=provider, api_flavor=flavour)
        expected = float(theirs.calc_price(genai_request_timestamp=NOW).total_price)
        if expected and not is_misread_by_the_list(raw, found, theirs):
            assert price.nanos == pytest.approx(expected * 10**9, abs=1), (model, provider, raw)
            # On Azure all are estimates, since the kind of a deployment is unknown.
            compared, marked = compared + 1, marked + (bool(price.estimated_nanos) != (provider == "azure"))
    assert compared > 2500
    assert marked < compared / 40
