"""What a reply costs at each provider's host, and that whatever is not priced makes the cost an estimate."""

import pytest
from support.bills import QUESTION, bill, buckets
from support.wire import PRICES

OPENAI, ANTHROPIC = "api.openai.com/v1", "api.anthropic.com/v1/messages"
GEMINI = "generativelanguage.googleapis.com/v1beta/models"
BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com/model"
COUNTS = {"input_tokens": 1000, "output_tokens": 100}
SEARCH = {"type": "web_search_call", "status": "completed", "action": {"type": "search"}}
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def chat(host, name, usage=None, asked=None, **fields):
    """Like the other makers of calls: a URL, a request, the reply, and the reply as a stream."""
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100} | (usage or {})
    reply = {"id": "c", "model": name, "usage": usage} | fields
    events = [{"id": "c", "choices": [{"delta": {"content": "Hi"}}]}, {"choices": [{"finish_reason": "stop"}]}, reply]
    return f"{host}/chat/completions", QUESTION | {"model": name} | (asked or {}), reply, events


def responses(name, *output, usage=None, **fields):
    usage = COUNTS | {"input_tokens_details": {"cached_tokens": 0}} | (usage or {})
    reply = {"model": name, "status": "completed", "usage": usage} | fields
    items = [{"type": "response.output_item.done", "item": item} for item in output]
    events = [*items, {"type": "response.completed", "response": reply}]
    return f"{OPENAI}/responses", {"model": name, "input": "Hello"}, reply | {"output": output}, events


def claude(name, usage=None, *content, url=ANTHROPIC, **ending):
    usage, ending = COUNTS | (usage or {}), {"stop_reason": "end_turn"} | ending
    events = [
        {"type": "message_start", "message": {"model": name, "usage": {"input_tokens": 1, "output_tokens": 1}}},
        *({"type": "content_block_start", "index": at, "content_block": block} for at, block in enumerate(content)),
        {"type": "message_delta", "delta": ending, "usage": usage},
    ]
    request = QUESTION | ({"model": name} if url == ANTHROPIC else {"anthropic_version": "1"})
    return url, request, {"model": name, "usage": usage, "content": content} | ending, events


def gemini(name, usage=None, host=GEMINI, **grounding):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100} | (usage or {})
    reply = {"usageMetadata": usage, "candidates": [{"groundingMetadata": grounding, "finishReason": "STOP"}]}
    events = [{"candidates": [{"groundingMetadata": grounding}]}, reply]
    return f"{host}/{name}:generateContent", {"contents": []}, reply, events


def converse(name, asked=None, host=BEDROCK, **fields):
    reply = {"usage": {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100}} | fields
    return f"{host}/{name.replace('/', '%2F')}/converse", {"messages": []} | (asked or {}), reply, [reply]


def cohere(name):
    ending = {"usage": {"billed_units": COUNTS, "tokens": {"input_tokens": 2400}, "cached_tokens": 1200}}
    ending["finish_reason"] = "COMPLETE"
    return "api.cohere.com/v2/chat", QUESTION | {"model": name}, ending, [{"type": "message-end", "delta": ending}]


def image(name):
    usage = {"input_tokens": 50, "output_tokens": 1000, "input_tokens_details": {"text_tokens": 50}}
    events = [{"type": "image_generation.completed", "usage": usage}]
    return f"{OPENAI}/images/generations", {"model": name, "prompt": "A cat"}, {"usage": usage}, events


def fallback(output, category):
    declined = {"type": "message", "model": "claude-opus-4-6", "input_tokens": 1000, "output_tokens": output}
    served = {"type": "fallback_message", "model": "claude-sonnet-4-6", **COUNTS}
    block = {"type": "fallback", "to": {"model": served["model"]}, "trigger": {"category": category}}
    return claude(served["model"], {"iterations": [declined, served]}, block)


def modality(name, count):
    return [{"modality": "TEXT", "tokenCount": 1}, {"modality": name, "tokenCount": count}]


def refusal(category):
    return claude("claude-sonnet-4-6", {"output_tokens": 0}, stop_reason="refusal", stop_details={"category": category})


def cost_of(proxy, call, stream=False, **settings):
    url, request, reply, events = call
    cost = bill(proxy, url, request, events if stream else reply, **settings).cost
    return cost.usd, cost.estimated_usd


VERTEX = "us-east5-aiplatform.googleapis.com/v1/projects/p/publishers/any/models"
LONG_WRITE = {"cache_write_tokens": 1000, "cache_write_tokens_details": {"ttl_12h_tokens": 600, "ttl_30m_tokens": 400}}
# Worked out from each provider's prices per million tokens.
EXACT = {
    "reasoning apart": (chat("api.x.ai", "grok-4", {"total_tokens": 1300, "reasoning_tokens": 200}), 0.0075),
    "little reasoning apart": (chat("api.x.ai", "grok-4", {"total_tokens": 1110, "reasoning_tokens": 10}), 0.00465),
    "reasoning inside": (chat("api.x.ai", "grok-4", {"reasoning_tokens": 10}), 0.0045),
    "thoughts in the total alone": (chat("gateway.example", "gemini-3-flash-preview", {"total_tokens": 1200}), 0.0011),
    "cache apart": (
        chat("gateway.example", "claude-sonnet-4-6", {"total_tokens": 1600, "cache_read_input_tokens": 500}),
        0.00465,
    ),
    "cache inside": (chat("gateway.example", "claude-sonnet-4-6", {"cache_read_input_tokens": 500}), 0.00315),
    "ticks": (chat("api.x.ai", "grok-4", {"cost_in_usd_ticks": 2 * 10**11, "num_sources_used": 3}), 20),
    "itemised cost": (chat("api.perplexity.ai", "sonar", {"cost": {"total_cost": 0.006}}, citations=["a"]), 0.006),
    "deep research": (
        chat(
            "api.perplexity.ai",
            "sonar-deep-research",
            {"reasoning_tokens": 50, "citation_tokens": 2000, "num_search_queries": 2},
            citations=["a"],
        ),
        0.01695,
    ),
    "timings": (chat("api.together.ai", "openai/gpt-oss-120b", {"queue_time": 0.1, "new_tokens": 0}), 0.00021),
    "audio": (chat(OPENAI, "gpt-audio", {"prompt_tokens_details": {"audio_tokens": 400}}), 0.0153),
    "fine-tuned": (chat(OPENAI, "ft:gpt-4o-2024-08-06:acme::x1"), 0.00525),
    "priority": (chat(OPENAI, "gpt-4o", service_tier="priority"), 0.00595),
    "priority refused": (chat(OPENAI, "gpt-4o", asked={"service_tier": "priority"}, service_tier="default"), 0.0035),
    "regional": (chat("eu.api.openai.com/v1", "gpt-5.4-mini"), 0.00132),
    "regional and older": (chat("eu.api.openai.com/v1", "gpt-4o"), 0.0035),
    "an empty breakdown": (chat("api.groq.com", "llama-3.3-70b-versatile", usage_breakdown={"models": None}), 0.000669),
    "a preview in a region": (gemini("gemini-3-flash-preview", host=VERTEX), 0.0008),
    "own vllm": (chat("10.0.0.7:8000/v1", "acme", system_fingerprint="vllm-0.21"), 0),
    "searches": (responses("gpt-4o", SEARCH, SEARCH, SEARCH | {"action": {"type": "open_page"}}), 0.0235),
    "billed searches": (responses("gpt-4o", SEARCH, SEARCH, tool_usage={"web_search": {"num_requests": 1}}), 0.0135),
    "file search": (responses("gpt-4o", {"type": "file_search_call"}, {"type": "mcp_call"}), 0.006),
    "12-hour writes": (responses("gpt-6.1-terra", usage={"input_tokens_details": LONG_WRITE}), 0.0025),
    "image": (image("gpt-image-1"), 0.04025),
    "US only": (
        claude("claude-sonnet-4-6", {"inference_geo": "us", "server_tool_use": {"web_search_requests": 1}}),
        0.01495,
    ),
    "declined midway": (fallback(200, "cyber"), 0.0145),
    "declined and waived": (fallback(0, "cyber"), 0.0045),
    "declined and billed": (fallback(0, "bio"), 0.0095),
    "waived refusal": (refusal("cyber"), 0),
    "billed refusal": (refusal("bio"), 0.003),
    "global prefix": (claude("claude-sonnet-4-6", url=f"{BEDROCK}/global.anthropic.claude-sonnet-4-6/invoke"), 0.0045),
    "regional prefix": (claude("claude-sonnet-4-6", url=f"{BEDROCK}/eu.anthropic.claude-sonnet-4-6/invoke"), 0.00495),
    "Vertex region": (claude("claude-sonnet-4-6", url=f"{VERTEX}/claude-sonnet-4-6:rawPredict"), 0.00495),
    "ARN": (converse("arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0"), 0.00112),
    "Bedrock flex": (converse("amazon.nova-pro-v1:0", serviceTier={"type": "flex"}), 0.00056),
    "each query": (gemini("gemini-3-flash-preview", webSearchQueries=["a", "b", ""]), 0.0288),
    "each prompt": (gemini("gemini-2.5-pro", webSearchQueries=["a", "b"]), 0.03725),
    "Vertex flex": (gemini("gemini-3-flash-preview", {"trafficType": "ON_DEMAND_FLEX"}), 0.0004),
    "cached audio": (
        gemini(
            "gemini-3-flash-preview",
            {
                "promptTokensDetails": modality("AUDIO", 800),
                "cachedContentTokenCount": 500,
                "cacheTokensDetails": modality("AUDIO", 400),
            },
        ),
        0.000795,
    ),
    "image out": (gemini("gemini-2.5-flash-image", {"candidatesTokensDetails": modality("IMAGE", 90)}), 0.003025),
    "billed units": (cohere("command-a-03-2025"), 0.0035),
}
ESTIMATED = {
    "azure": chat("acme.openai.azure.com/openai/deployments/prod", "gpt-4o-2024-08-06"),
    "a search model": chat(OPENAI, "gpt-4o-search-preview"),
    "a new count": chat(OPENAI, "gpt-4o", {"prompt_tokens_details": {"hologram_tokens": 5}}),
    "a new setting": chat(OPENAI, "gpt-4o", {"billing_mode": "premium"}),
    "a new modality": gemini("gemini-2.5-pro", {"promptTokensDetails": modality("SCENT", 5)}),
    "a new tier": chat(OPENAI, "gpt-4o", service_tier="turbo"),
    "a new region": claude("claude-sonnet-4-6", {"inference_geo": "moon"}),
    "a new lifetime": claude("claude-sonnet-4-6", {"cache_creation": {"ephemeral_7d_input_tokens": 5}}),
    "a new tool": responses("gpt-4o", {"type": "teleport_call"}),
    "a new counted tool": claude("claude-sonnet-4-6", {"server_tool_use": {"teleport_requests": 1}}),
    "a new refusal": refusal("gossip"),
    "a tier not confirmed": chat(OPENAI, "gpt-4o", asked={"service_tier": "priority"}),
    "a total too low": chat(OPENAI, "gpt-4o", {"total_tokens": 900}),
    "a total too high": chat(OPENAI, "gpt-4o", {"total_tokens": 1900}),
    "more audio than input": chat(OPENAI, "gpt-audio", {"prompt_tokens_details": {"audio_tokens": 4000}}),
    "audio with no price": chat(OPENAI, "gpt-4o", {"completion_tokens_details": {"audio_tokens": 50}}),
    "code": claude("claude-sonnet-4-6", None, {"type": "server_tool_use", "name": "bash_code_execution"}),
    "a container": responses("gpt-4o", {"type": "code_interpreter_call"}),
    "an image tool": responses("gpt-4o", tool_usage={"image_gen": {"output_tokens": 99}}),
    "a search option": chat(OPENAI, "gpt-4o", asked={"web_search_options": {}}),
    "a built-in tool": chat("api.groq.com", "openai/gpt-oss-120b", asked={"tools": [{"type": "browser_search"}]}),
    "a request fee": chat("api.perplexity.ai", "sonar"),
    "maps": gemini("gemini-2.5-pro", groundingChunks=[{"maps": {"title": "Home"}}]),
    "provisioned": gemini("gemini-2.5-pro", {"trafficType": "PROVISIONED_THROUGHPUT"}),
    "a guardrail": converse("amazon.nova-pro-v1:0", {"guardrailConfig": {"guardrailVersion": "1"}}),
    "another region": converse("eu.amazon.nova-pro-v1:0"),
    "an application's profile": claude(
        "claude-sonnet-4-6", url=f"{BEDROCK}/arn:aws:bedrock:us-east-1:1:application-inference-profile%2Fx/invoke"
    ),
    "a price that left Vertex AI behind": gemini("gemini-2.5-pro", host=VERTEX),
    "rented vllm": chat("gpus.example", "acme", system_fingerprint="vllm-0.21"),
    "an open model": chat("gpus.example", "deepseek-chat"),
    "an open model of OpenAI's": chat("gpus.example", "openai/gpt-oss-120b"),
}


@pytest.mark.mostly_slow
@either_way
@pytest.mark.parametrize("case", EXACT)
def test_a_bill_is_exact(case, stream, model):
    call, usd = EXACT[case]
    assert cost_of(model, call, stream) == (usd, 0)


@pytest.mark.mostly_slow
@either_way
@pytest.mark.parametrize("case", ESTIMATED)
def test_what_is_not_priced_makes_the_cost_an_estimate(case, stream, model):
    usd, estimated = cost_of(model, ESTIMATED[case], stream)
    assert estimated == usd > 0


def test_the_finding_names_what_had_no_price(model):
    [finding] = bill(model, *ESTIMATED["a new count"][:3]).findings
    assert "prompt_tokens_details.hologram_tokens" in finding.fact


@pytest.mark.parametrize("case", ["regional", "timings", "cached audio", "US only"])
def test_minimal_privacy_keeps_the_price(case, model):
    call, usd = EXACT[case]
    assert cost_of(model, call, privacy="minimal") == (usd, 0)


def test_minimal_privacy_does_not_make_a_rented_server_free(model):
    assert cost_of(model, ESTIMATED["rented vllm"], privacy="minimal")[0] > 0


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (claude("m", {"server_tool_use": {"web_search_requests": 1}}), (0.0145, 0.01)),
        (chat(OPENAI, "m", {"prompt_tokens_details": {"audio_tokens": 400}}), (0.0045, 0.0045)),
        (chat(OPENAI, "m", {"prompt_tokens_details": {"image_tokens": 400}}), (0.0045, 0)),
    ],
    ids=["search", "audio", "image"],
)
def test_what_a_price_file_lacks_is_an_estimate(call, expected, model, tmp_path):
    (tmp_path / "own.toml").write_text(PRICES.format(model="m"))
    assert cost_of(model, call, prices=tmp_path / "own.toml") == expected


@pytest.mark.parametrize(
    ("path", "request_body", "reply", "usd"),
    [
        ("/v1/embeddings", {"model": "text-embedding-3-small", "input": "a"}, {"usage": {"prompt_tokens": 1000}}, 2e-5),
        ("/v1/embeddings", {"model": "voyage-3.5", "input": "a"}, {"usage": {"total_tokens": 1000}}, 6e-5),
        (
            "/v1beta/models/gemini-embedding-001:embedContent",
            {"content": {}},
            {"usageMetadata": {"promptTokenCount": 1000}},
            0.00015,
        ),
    ],
)
def test_embeddings_behind_a_gateway_have_their_makers_price(path, request_body, reply, usd, model):
    assert cost_of(model, (f"gateway.example{path}", request_body, reply, None)) == (usd, 0)


def test_a_gateways_own_charge_is_read_from_its_header(model):
    assert cost_of(model, chat("gateway.example", "acme"), headers={"x-litellm-response-cost": "0.25"}) == (0.25, 0)


def test_usage_may_come_in_a_streams_last_choice(model):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "cached_tokens": 900}
    events = [{"id": "c", "choices": [{"delta": {}}]}, {"choices": [{"finish_reason": "stop", "usage": usage}]}]
    assert buckets(bill(model, *chat("api.moonshot.ai", "kimi-k3")[:2], events)) == (100, 900, 0, 100, 0)


def test_a_gateway_on_this_machine_does_not_make_the_server_behind_it_free(model):
    call = chat("localhost:4000", "acme", system_fingerprint="vllm-0.21")
    assert cost_of(model, call, stream=True, headers={"x-litellm-call-id": "1"}) == (0.0045, 0.0045)
