"""Replies whose bills are known, asked of their providers' hosts through a proxy on loopback."""

import json

import pytest
from support.bills import QUESTION, bill, buckets

BUCKETS = ("uncached_input", "cache_read", "cache_write", "output", "reasoning")
REQUESTS = {
    "wire-gemini-thoughts-inside": ("/v1beta/models/gemini-2.5-flash:generateContent", {"contents": []}),
    "wire-moonshot-cached-top-level": ("/v1/chat/completions", QUESTION | {"model": "kimi-k2-0905-preview"}),
    "wire-moonshot-usage-in-choice": ("/v1/chat/completions", QUESTION | {"model": "kimi-k2-0905-preview"}),
    "wire-xai-reasoning-apart": ("/v1/chat/completions", QUESTION | {"model": "grok-4-0709"}),
}


def test_every_bill_is_exact(corpus, model):
    wrong = {}
    for entry in json.loads((corpus / "usages" / "bills.json").read_text()):
        cost = bill(model, entry["url"], entry["request"], entry["body"]).cost
        is_right = cost.usd if entry["usd"] is None else (cost.usd, cost.estimated_usd) == (entry["usd"], 0)
        if not is_right:
            wrong[entry["name"]] = cost
    assert wrong == {}


@pytest.mark.parametrize("case", REQUESTS)
def test_a_reply_from_a_bug_report_gives_its_truth(case, corpus, model):
    reply, truth = (json.loads((corpus / "reports" / case / name).read_text()) for name in ("reply.json", "truth.json"))
    path, request = REQUESTS[case]
    digest = bill(model, f"gateway.example{path}", request, reply)
    counts = dict(zip(BUCKETS, buckets(digest), strict=True))
    found = counts | {"llm_calls": digest.llm_calls, "cost_usd": digest.cost.usd}
    assert {name: found[name] for name in found.keys() & truth} == {name: truth[name] for name in found.keys() & truth}


def test_the_ai_sdks_fifth_version_keeps_anthropics_cache(corpus, cli):
    case = corpus / "reports" / "vercel5-anthropic-cache"
    truth, digest = json.loads((case / "truth.json").read_text()), cli.json("digest", case / "input" / "trace.json")
    assert [digest["tokens"][name] for name in BUCKETS[:4]] == [truth[name] for name in BUCKETS[:4]]
    assert (digest["cost"]["usd"], digest["cost"]["estimated_usd"]) == (truth["cost_usd"], 0)
