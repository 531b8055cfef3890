"""What bears on the price, when it comes as a span's attributes or through the SDK."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agent_logs import Codex
from support.spans import chat, root, span, write_otlp

import spanbook
from spanbook.model import attrs
from spanbook.pricing.usage import read_usage
from spanbook.pricing.usage_reader import usage_attributes


@pytest.fixture
def cost_of(tmp_path, cli):
    def cost(call):
        found = cli.json("digest", write_otlp(tmp_path / "in.json", [root(), call]))["cost"]
        return found["usd"], found["estimated_usd"]

    return cost


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("model", "more", "expected"),
    [
        ("gpt-audio", {"gen_ai.usage.audio.input_tokens": 400}, (0.0153, 0)),
        ("gpt-audio", {"llm.token_count.prompt_details.audio": 400}, (0.0153, 0)),
        (
            "gpt-audio",
            {"gen_ai.usage.details.input_audio_tokens": 400, "gen_ai.usage.details.audio_prompt_tokens": 400},
            (0.0153, 0),
        ),
        ("gpt-4o", {"gen_ai.usage.details.web_search_requests": 1}, (0.0135, 0)),
        ("gpt-4o", {"gen_ai.usage.hologram_tokens": 0}, (0.0035, 0)),
        ("gpt-4o", {"gen_ai.usage.hologram_tokens": 5}, (0.0035, 0.0035)),
        ("gpt-4o", {"gen_ai.usage.total_tokens": 5000}, (0.0035, 0.0035)),
        ("claude-sonnet-4-6", {"service_tier": "normal"}, (0.0045, 0)),
        ("acme", {"gen_ai.usage.cost": 0.25}, (0.25, 0)),
        ("acme", {"gen_ai.usage.cost": 0}, (0.0045, 0.0045)),
        ("gpt-4o", {"llm.cost.total": 0.0035}, (0.0035, 0)),
        ("gpt-4o", {"llm.cost.total": 0.005}, (0.005, 0.005)),
        ("acme", {"provider": "vllm", "server.address": "vllm.models.svc"}, (0, 0)),
        ("acme", {"provider": "vllm", "server.address": "gpus.example"}, (0.0045, 0.0045)),
        ("us.anthropic.claude-sonnet-4-6", {"provider": "anthropic"}, (0.00495, 0)),
    ],
    ids=str,
)
def test_other_attributes_are_priced_or_mark_the_cost(model, more, expected, cost_of):
    assert cost_of(chat("c", 0, 9, model=model, input=1000, output=100, **more)) == expected


@pytest.mark.parametrize(
    ("provider", "metadata"),
    [
        ("anthropic.messages", {"anthropic": {"cacheCreationInputTokens": 2000}}),
        ("amazon-bedrock", {"bedrock": {"usage": {"cacheWriteInputTokens": 2000}}}),
        (
            "anthropic.messages",
            {
                "anthropic": {
                    "usage": {
                        "input_tokens": 1000,
                        "output_tokens": 1,
                        "cache_read_input_tokens": 500,
                        "cache_creation_input_tokens": 2000,
                    }
                }
            },
        ),
    ],
)
def test_the_ai_sdks_fifth_version_leaves_the_cache_out_of_input(provider, metadata, cost_of):
    counts = {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100, "cachedInputTokens": 500}
    given = {f"ai.usage.{name}": count for name, count in counts.items()} | {
        "ai.operationId": "ai.streamText.doStream",
        "ai.model.provider": provider,
        "ai.model.id": "global.anthropic.claude-sonnet-4-6",
        "ai.response.providerMetadata": json.dumps(metadata),
    }
    assert cost_of(span("c", "llm", 0, 9, **given)) == (0.01215, 0)


@pytest.mark.parametrize(
    ("bucket", "expected"), [("input_audio_tokens", (0.0153, 0)), ("input_hologram", (0.0035, 0.0035))]
)
def test_langfuses_other_buckets_are_priced_or_mark_the_cost(bucket, expected, cost_of):
    given = {"type": "generation", "usage_details": json.dumps({"input": 600, bucket: 400, "output": 100})}
    call = span(
        "c", "llm", 0, 9, model="gpt-audio", **{f"langfuse.observation.{name}": each for name, each in given.items()}
    )
    assert cost_of(call) == expected


def test_a_later_usage_object_in_a_stream_clears_a_mark_and_keeps_the_media(captured):
    audio = [{"modality": "AUDIO", "token_count": 1000}]
    with spanbook.run("r"), spanbook.llm("gemini-3-flash-preview") as call:
        call.usage({"prompt_token_count": 1000, "prompt_tokens_details": audio, "total_token_count": 1050})
        call.usage({"candidates_token_count": 100, "total_token_count": 1100})
    assert (captured.digest().cost.usd, captured.digest().cost.estimated_usd) == (0.0013, 0)


def test_calls_within_a_usage_object_that_got_no_span_mark_the_cost(captured):
    counts = {"input_tokens": 1000, "output_tokens": 100}
    with spanbook.run("r"), spanbook.llm("claude-sonnet-4-6") as call:
        call.usage(counts | {"iterations": [{"type": "compaction", **counts}, {"type": "message", **counts}]})
    assert captured.digest().cost.estimated_usd == 0.0045


def test_reprice_finds_nothing_to_change_in_a_call_with_extras(tmp_path, cli):
    call = chat("c", 0, 9, model="gpt-audio", input=1000, output=100, **{"gen_ai.usage.audio.input_tokens": 400})
    cli("import", write_otlp(tmp_path / "in.json", [root(), call]))
    checked = cli.json("reprice", "--check")
    assert (checked["changed"], checked["recomputed_usd"]) == (0, 0.0153)


@pytest.mark.slow
@given(st.lists(st.integers(0, 50), min_size=4, max_size=4), st.booleans(), st.booleans())
def test_the_total_shows_whether_the_cache_and_the_reasoning_are_apart(counts, cache_apart, reasoning_apart):
    uncached, cached, answer, reasoning = counts
    found = usage_attributes(
        {
            "prompt_tokens": uncached + cached * (not cache_apart),
            "completion_tokens": answer + reasoning * (not reasoning_apart),
            "total_tokens": sum(counts),
            "cached_tokens": cached,
            "reasoning_tokens": reasoning,
        }
    )
    usage = read_usage(found)
    assert (usage.known_tokens, attrs.USAGE_EXTRAS in found) == (sum(counts), False)
    if cached != reasoning:
        assert (usage.uncached_input, usage.output) == (uncached, answer + reasoning)


def test_codexs_web_searches_have_their_fee(tmp_path, cli):
    (log := Codex(tmp_path / "logs")).ask()
    for action in ("search", "open_page", "search"):
        log.item("web_search_call", action={"type": action})
    log.answer()
    cli("import", "logs")
    assert cli.total()["cost"]["usd"] == 0.020225
