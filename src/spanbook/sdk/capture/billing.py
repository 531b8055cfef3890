"""Collect what a captured call is billed on, from its reply, headers, request and host."""

from spanbook.model import attrs
from spanbook.model.message_parts import as_object
from spanbook.model.records import Attributes
from spanbook.model.values import as_number
from spanbook.pricing import extras
from spanbook.pricing.hosts import is_private, is_regional
from spanbook.pricing.replies import reply_attributes
from spanbook.pricing.usage_reader import service_tier
from spanbook.sdk.capture.apis.base import Api
from spanbook.sdk.capture.apis.bedrock import InvokeModel
from spanbook.sdk.capture.request import Headers, header_text

_TIER_FIELDS = ("service_tier", "serviceTier", "trafficType")
# InvokeModel's counts, and their part of a header's name.
_COUNTS = {
    "inputTokens": "input",
    "outputTokens": "output",
    "cacheReadInputTokens": "cache-read-input",
    "cacheWriteInputTokens": "cache-write-input",
}


class Billing:
    def __init__(self, host: str, api: Api) -> None:
        self._host, self._api = host, api
        self._tier = self._gateway_usd = ""
        self._is_gateway = False

    def read_headers(self, headers: Headers) -> None:
        if isinstance(self._api, InvokeModel):
            counts = {
                name: header_text(headers, f"x-amzn-bedrock-{part}-token-count") for name, part in _COUNTS.items()
            }
            self._api.usage = {name: int(count) for name, count in counts.items() if count.isdecimal()}
        if "bedrock" in self._host:
            self._tier = header_text(headers, "x-amzn-bedrock-service-tier")
        elif self._host.endswith("googleapis.com"):
            self._tier = header_text(headers, "x-gemini-service-tier")
        else:
            self._gateway_usd = header_text(headers, "x-litellm-response-cost")
            self._is_gateway = bool(self._gateway_usd or headers.get("x-litellm-call-id"))

    @property
    def is_own_server(self) -> bool:
        """Whether a server such as vLLM is the user's own. Paid hosts run them too, and gateways relay those."""
        return is_private(self._host) and not self._is_gateway

    def attributes(self) -> Attributes:
        """Return the billing attributes, once the reply is complete."""
        api = self._api
        try:
            found = reply_attributes(api.reply, api.usage)
        except ValueError:  # the server reported no usage
            found = {}
        found.get(attrs.USAGE_EXTRAS, {}).pop(extras.INNER_CALLS, None)  # each gets a span
        # The gateway says zero for a stream, and for a model that it has no price for.
        if self._gateway_usd and (usd := as_number(self._gateway_usd)):
            found.setdefault(attrs.REPORTED_USD, usd)
        if tier := service_tier(self._tier or None):
            found.setdefault(attrs.SERVICE_TIER, tier)
        if asked := service_tier(api.asked_tier):
            usage = as_object(api.usage)
            if not (api.service_tier or self._tier or any(usage.get(name) for name in _TIER_FIELDS)):
                # A provider may serve a call at the standard tier, whatever was asked for.
                found.setdefault(attrs.SERVICE_TIER, asked)
                api.extras[extras.UNCONFIRMED_TIER] = 1
        if is_regional(self._host):
            api.extras[extras.REGIONAL] = 1
        extras.add_extras(found, api.extras)
        return found
