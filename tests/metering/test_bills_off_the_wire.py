"""What a call costs when it is known from a span or from the SDK, and not from its request."""

from datetime import UTC, datetime

import pytest
from support.spans import chat, root, write_otlp

import spanbook
from spanbook.model import attrs

COUNTS = {"input": 1000, "output": 100}
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
ASKED, SERVED = "openai.request.service_tier", "openai.response.service_tier"
VERTEX = {attrs.PROVIDER: "gcp.vertex_ai"}
REGION = VERTEX | {attrs.ROUTE: "us-east5-aiplatform.googleapis.com"}
# The model, its other attributes, the cost, and whether that is an estimate.
SPANS = {
    "a tier that was only asked for": ("o3", {ASKED: "flex"}, 0.0014, True),
    "the same in the older name": ("o3", {f"gen_ai.{ASKED}": "flex"}, 0.0014, True),
    "a tier that was refused": ("o3", {ASKED: "flex", SERVED: "default"}, 0.0028, False),
    "any tier": ("o3", {ASKED: "auto"}, 0.0028, False),
    "a search model": ("gpt-4o-search-preview", {}, 0.0035, True),
    "Azure": ("gpt-4o", {attrs.PROVIDER: "azure.ai.openai"}, 0.0035, True),
    "Vertex AI in an unknown region": ("claude-sonnet-4-6", VERTEX, 0.0045, True),
    "the same for a model with one price": ("gemini-3-flash-preview", VERTEX, 0.0008, False),
}


def call_in(month, model, attributes):
    call = chat("c", 0, 9, None, model=model, **COUNTS)
    call.attributes |= attributes
    call.start_ns = call.end_ns = int(datetime(2026, month, 15, tzinfo=UTC).timestamp()) * 10**9
    return call


def imported_cost(cli, tmp_path, *spans):
    cli("import", write_otlp(tmp_path / "in.json", spans))
    cost = cli.total()["cost"]
    return cost["usd"], cost["estimated_usd"] > 0


@pytest.mark.parametrize("case", SPANS)
def test_a_spans_cost_is_exact_or_marked(case, cli, tmp_path):
    model, attributes, *expected = SPANS[case]
    assert imported_cost(cli, tmp_path, call_in(12, model, attributes)) == tuple(expected)


@pytest.mark.parametrize(("month", "usd"), [(6, 0.0024), (7, 0.00264)])
def test_gemini_costs_more_in_a_region_from_july_2026(month, usd, cli, tmp_path):
    assert imported_cost(cli, tmp_path, call_in(month, "gemini-3.5-flash", REGION)) == (usd, False)


@pytest.mark.parametrize(
    ("reply", "usd"),
    [
        (CHAT_USAGE, 0.0028),
        ({"usage": CHAT_USAGE, "service_tier": "flex"}, 0.0014),
        ({"usage": CHAT_USAGE, "service_tier": "default", "output": [{"type": "web_search_call"}]}, 0.0128),
    ],
)
def test_a_whole_reply_gives_the_sdk_its_tier_and_fees(reply, usd, captured):
    with spanbook.run("r"), spanbook.llm("o3", provider="openai") as call:
        call.usage(reply)
        call.usage({"id": "a chunk with no counts", "usage": None})
    assert (captured.digest().cost.usd, captured.digest().cost.estimated_usd) == (usd, 0)


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("more", "usd", "is_estimate"),
    [
        ({"total_tokens": 1300, "completion_tokens_details": {"reasoning_tokens": 200}}, 0.0075, False),
        ({"cost_in_usd_ticks": 2 * 10**8}, 0.02, False),
        ({"hologram_tokens": 5}, 0.0045, True),
        ({"iterations": [{"input_tokens": 1000}]}, 0.0045, False),
        ({"output_tokens": 100, "iterations": [{"output_tokens": 900}, {"output_tokens": 100}]}, 0.0045, True),
        ({"completion_tokens": 1, "total_tokens": 1001}, 0.0045, False),
    ],
    ids=["reasoning apart", "a reported charge", "an unknown count", "one iteration", "inner calls", "an early count"],
)
def test_reanalyze_corrects_a_call_from_the_usage_that_was_kept(more, usd, is_estimate, cli, tmp_path):
    call = chat("c", 0, 9, model="grok-4", **COUNTS)
    call.attributes[attrs.RAW_USAGE] = CHAT_USAGE | more
    assert imported_cost(cli, tmp_path, root(), call) == (0.0045, False)
    cli("reanalyze")
    cost = cli.total()["cost"]
    assert (cost["usd"], cost["estimated_usd"] > 0, cli.json("reanalyze")["changed"]) == (usd, is_estimate, 0)
