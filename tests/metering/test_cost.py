from datetime import UTC, datetime

import genai_prices
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.spans import T0, analyse, chat, retry, root, span, tool, write_otlp

import spanbook
from spanbook.testing import capture

PRICES = """
version = "one"
[models."m"]
input = 3
output = 15
cache_read = 0.30
cache_write = 3.75
cache_write_1h = 6
"""
ANTHROPIC_WRITES = {
    "input_tokens": 0,
    "cache_creation_input_tokens": 3000,
    "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
}


@pytest.fixture
def prices(tmp_path):
    (tmp_path / "prices.toml").write_text(PRICES)
    return tmp_path / "prices.toml"


def billed(prices, *usages, model="m"):
    with capture(prices=prices) as captured:
        with spanbook.run("r"), spanbook.llm(model) as call:
            for usage in usages:
                call.usage(usage)
        return captured.digest()


@pytest.mark.parametrize(
    ("usage", "buckets", "usd"),
    [
        (
            {"inputTokens": 10, "outputTokens": 0, "cacheReadInputTokens": 1000, "cacheWriteInputTokens": 200},
            (10, 1000, 200, 0, 0),
            0.00108,
        ),
        (
            {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 800}},
            (200, 800, 0, 0, 0),
            0.00084,
        ),
        (
            {"input_tokens": 1000, "output_tokens": 0, "input_tokens_details": {"cached_tokens": 800}},
            (200, 800, 0, 0, 0),
            0.00084,
        ),
        (
            {"promptTokenCount": 1000, "cachedContentTokenCount": 800, "totalTokenCount": 1000},
            (200, 800, 0, 0, 0),
            0.00084,
        ),
        (
            {
                "prompt_tokens": 1000,
                "completion_tokens": 0,
                "prompt_cache_hit_tokens": 800,
                "prompt_tokens_details": {"cached_tokens": 800},
            },
            (200, 800, 0, 0, 0),
            0.00084,
        ),
        (
            {"prompt_token_count": 10, "candidates_token_count": 20, "thoughts_token_count": 100},
            (10, 0, 0, 120, 100),
            0.00183,
        ),
        (ANTHROPIC_WRITES | {"output_tokens": 0}, (0, 0, 3000, 0, 0), 0.01575),
    ],
    ids=["bedrock", "chat", "responses", "gemini", "deepseek", "gemini thinking", "one-hour writes"],
)
def test_each_providers_usage_gives_the_right_buckets_and_cost(prices, usage, buckets, usd):
    digest = billed(prices, usage)
    tokens = digest.tokens
    assert (tokens.uncached_input, tokens.cache_read, tokens.cache_write, tokens.output, tokens.reasoning) == buckets
    assert (digest.cost.usd, digest.cost.estimated_usd) == (usd, 0)


def test_stream_usage_is_cumulative_and_null_replaces_nothing(prices):
    deltas = [{"output_tokens": 7, "input_tokens": None}, {"output_tokens": 15, "cache_creation": None}]
    tokens = billed(prices, ANTHROPIC_WRITES | {"input_tokens": 25, "output_tokens": 1}, *deltas).tokens
    assert (tokens.uncached_input, tokens.cache_write, tokens.cache_write_1h, tokens.output) == (25, 3000, 2000, 15)


@pytest.mark.parametrize(
    ("read", "write"),
    [
        ("cache_read.input_tokens", "cache_write.input_tokens"),
        ("cache_read_input_tokens", "cache_creation.input_tokens"),
        ("cache_read_tokens", "cache_creation_input_tokens"),
        ("input_cached_tokens", "cache_write_tokens"),
        ("cache_read.input_tokens", "input_cache_creation"),
    ],
)
def test_cached_tokens_are_not_counted_twice_under_any_alias(tmp_path, prices, cli, read, write):
    usage = {f"gen_ai.usage.{read}": 128955, f"gen_ai.usage.{write}": 1253}
    path = write_otlp(tmp_path / "in.json", [root(), chat("c", 0, 9, model="m", input=130213, output=0, **usage)])
    digest = cli.json("digest", path, "--prices", prices)
    assert (digest["tokens"]["uncached_input"], digest["cost"]["usd"]) == (5, 0.04340025)


def test_a_locally_cached_answer_costs_nothing(captured):
    with spanbook.run("r"):
        for cached in (False, True):
            with spanbook.llm("gpt-4.1-mini") as call:
                call.usage(input=1_000_000, output=0)
                call.response(id="chatcmpl-a1b2c3d4e5f6", cached=cached)
    assert (captured.digest().cost.usd, captured.digest().tokens.uncached_input) == (0.4, 1_000_000)


def test_the_providers_own_charge_comes_after_the_price_file_and_before_the_list(prices):
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "cost": 0.25}
    assert billed(prices, usage).cost.usd == 0.003
    assert billed(prices, usage, model="gpt-4o").cost.usd == 0.25
    own_key = usage | {"is_byok": True, "cost_details": {"upstream_inference_cost": 1.0}}
    assert billed(prices, own_key, model="gpt-4o").cost.usd == 1.25


def cost_of(model, provider=None, **given):
    """In dollars, with the estimated part, for 100,000 tokens in."""
    start = 100 * 86_400_000
    row = analyse([chat("c", start, start + 9, None, model=model, provider=provider, input=100_000, output=0, **given)])
    return row.cost_nanos / 1e9, row.estimated_nanos / 1e9


@pytest.mark.parametrize(
    ("model", "provider", "usd"),
    [
        ("gpt-4.1-mini", "openai", 0.04),
        ("gpt-4.1-mini-2025-04-14", None, 0.04),
        ("openai/gpt-4.1-mini", "litellm", 0.04),
        ("claude-haiku-4-5-20251001", "anthropic", 0.1),
        ("claude-haiku-4-5", "openai", 0.1),
        ("models/gemini-2.5-flash", "gcp.gemini", 0.03),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws.bedrock", 0.33),
        ("llama3.2", "ollama", 0),
    ],
)
def test_exact_ids_aliases_dates_and_local_models_are_priced(model, provider, usd):
    assert cost_of(model, provider) == (usd, 0)


@pytest.mark.parametrize(
    ("model", "provider"),
    [("claude-sonnet-4-5-acme-distill", "anthropic"), ("gpt-4.1", "github-copilot"), ("acme-1", None), (None, None)],
)
def test_any_other_model_is_an_estimate_and_never_free(model, provider):
    assert cost_of(model, provider, **{"server.address": "127.0.0.1"}) == (0.3, 0.3)


def test_a_service_tier_has_its_own_price():
    standard, _ = cost_of("gpt-5.4-mini", "openai", service_tier="default")
    assert cost_of("gpt-5.4-mini", "openai", service_tier="flex") == (standard / 2, 0)
    assert cost_of("gpt-5.4-mini", "openai", service_tier="unheard-of") == (standard, standard)


@given(
    st.sampled_from(["claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-chat", "o3", "gpt-5.4-mini"]),
    st.lists(st.integers(0, 150_000), min_size=4, max_size=4),
    st.integers(-600 * 86_400, 0),
)
@example("claude-sonnet-4-5", [100_000, 100_000, 0, 9], 0)
@example("claude-sonnet-4-5", [100_000, 100_000, 1, 9], 0)
def test_cost_agrees_with_the_price_list_across_tiers_dates_and_hours(model, counts, seconds):
    uncached, read, write, output = counts
    start = seconds * 1000
    spans = [
        chat(
            "c",
            start,
            start + 9,
            None,
            model=model,
            input=uncached + read + write,
            read=read,
            write=write,
            output=output,
        )
    ]
    usage = genai_prices.Usage(
        input_tokens=uncached + read + write, cache_read_tokens=read, cache_write_tokens=write, output_tokens=output
    )
    moment = datetime.fromtimestamp(T0 // 10**9 + seconds, UTC)
    expected = genai_prices.calc_price(usage, model, genai_request_timestamp=moment).total_price
    assert analyse(spans).cost_nanos == pytest.approx(float(expected) * 1e9, abs=0.51)


def test_unknown_usage_is_not_zero(tmp_path, cli):
    silent = span("silent", "llm", 0, 9, model="gpt-4o")
    digest = cli.json("digest", write_otlp(tmp_path / "a.json", [root(), silent]))
    assert (digest["tokens"]["output"], digest["tokens"]["coverage"], digest["cost"]["usd"]) == (None, 0, None)

    path = write_otlp(tmp_path / "b.json", [root(), silent, chat("c", 9, 1000)])
    assert cli.json("digest", path)["tokens"]["coverage"] == 0.5
    assert "≥ $0.0000560" in cli("digest", path).out


def test_the_ledger_too_misses_the_usage_of_a_last_attempt(tmp_path, cli):
    retried = span("retried", "llm", 0, 9, model="gpt-4o", events=(retry(1, input=100, output=10),))
    cli("import", write_otlp(tmp_path / "a.json", [root(), retried]))
    total = cli.json("usage")["total"]
    assert total["tokens"]["coverage"] == cli.json("digest")["tokens"]["coverage"] == 0
    assert total["unmetered_calls"] == 1


def test_cache_prices_left_out_of_the_price_file_are_an_estimate(tmp_path):
    (tmp_path / "short.toml").write_text("[models.m]\ninput = 10\noutput = 0")
    usage = {"input_tokens": 100_000, "output_tokens": 0, "cache_read_input_tokens": 100_000}
    cost = billed(tmp_path / "short.toml", usage).cost
    assert (cost.usd, cost.estimated_usd) == (1.1, 0.1)


@pytest.mark.slow
def test_stored_cost_changes_only_on_reprice(tmp_path, prices, cli):
    spans = [root(), chat("c", 0, 9, model="m", input=1_000_000, output=0), tool("t", 9, 10)]
    cli("import", write_otlp(tmp_path / "a.json", spans), "--prices", prices)
    prices.write_text(PRICES.replace("input = 3", "input = 5").replace("one", "two") + '[tools]\n"*" = 0.5')

    checked = cli.json("reprice", "--check", "--prices", prices)
    assert (checked["stored_usd"], checked["recomputed_usd"], checked["changed"]) == (3, 5.5, 2)
    assert cli.json("reprice")["changed"] == 0

    late = chat("late", 10, 20, model="m", input=1_000_000, output=0)
    cli("import", write_otlp(tmp_path / "b.json", [late]), "--prices", prices)
    assert cli.rows("SELECT price_version FROM calls WHERE kind = 'llm' ORDER BY start_ns") == [
        ["file one"],
        ["file two"],
    ]

    cli("reprice")
    assert cli.total()["cost"]["usd"] == 10.5


def test_reprice_takes_back_a_fee_that_has_left_the_price_file(tmp_path, prices, cli):
    prices.write_text(PRICES + '[tools]\n"*" = 0.5')
    spans = [root(), chat("c", 0, 9, model="m", input=1_000_000, output=0), tool("t", 9, 10)]
    cli("import", write_otlp(tmp_path / "a.json", spans), "--prices", prices)
    prices.write_text(PRICES)
    assert cli.json("reprice", "--prices", prices)["changed"] == 1
    assert cli.total()["cost"]["usd"] == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[models.m]\ninput = 1", "`output`"),
        ("[models.m]\ninput = -1\noutput = 1", "input"),
        ("[models.m]\ninput = 1\noutput = 1\ncach_read = 1", "cach_read"),
        ("[models.gpt-4.1]\ninput = 1\noutput = 1", "quotes"),
        ("[model.m]\ninput = 1", "`model`"),
        ("[tools]\nsearch = 'free'", "search"),
        ("input = 1,5", "line 1"),
        ("", "no prices"),
    ],
)
def test_a_wrong_price_file_is_an_error_that_names_the_cause(prices, cli, text, cause):
    prices.write_text(text)
    assert cause in cli.error("runs", "--prices", prices)
