"""The kind of a span whose sender states none, from its GenAI attributes and its name."""

import re

from spanbook.model import attrs
from spanbook.model.records import Span

_KINDS = {
    "chat": "llm",
    "generate_content": "llm",
    "text_completion": "llm",
    "embeddings": "llm",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "retrieval": "retrieval",
    "search_memory": "retrieval",
    "plan": "step",
    "agent_step": "step",
}
_MODEL_WORK = re.compile(
    r"chat|complet|generat|embed|respon|messages|infer|predict|convers|llm|model|transcri|speech|image|rerank", re.I
).search
# Operations that hold model calls or look one up, and whose usage is a total.
_OUTER_WORK = re.compile(r"agent|workflow|chain|graph|task|step|turn|session|tool|fetch|retriev|memory", re.I).search
_PLUMBING_NAME = re.compile(
    r"(?:auth|cache|redis|postgres|mysql|db|sql|router|proxy|rate.?limit|(?:get|post|put|delete) /)", re.I
).match
_PLUMBING_ATTRIBUTES = ("http.route", "cache.hit", "cache.key", "messaging.system")
_ANSWER_ATTRIBUTES = (attrs.INPUT_TOKENS, attrs.OUTPUT_TOKENS, "gen_ai.usage.raw", attrs.RESPONSE_ID)
_REQUEST_PREFIXES = ("gen_ai.request.", "gen_ai.response.", "gen_ai.input.", "gen_ai.output.", attrs.PROVIDER)


def infer_kind(span: Span) -> str:
    """Work out a span's kind. Empty if it is none of the known ones."""
    attributes = span.attributes
    operation = attributes.get(attrs.OPERATION)
    names_model = attrs.REQUEST_MODEL in attributes or attrs.RESPONSE_MODEL in attributes
    if not isinstance(operation, str):
        if names_model and _is_model_call(span, span.name):
            return "llm"
        return "tool" if attrs.TOOL_NAME in attributes else ""
    kind = _KINDS.get(operation) or _KINDS.get(operation.strip().lower())
    if kind is None:
        return "llm" if names_model and not _OUTER_WORK(operation) and _is_model_call(span, operation) else ""
    return "" if kind == "llm" and "db.system.name" in attributes and not _has_answer(span) else kind


def is_plumbing(span: Span) -> bool:
    """Whether a span is a database, server, auth or cache span. A gateway stamps the request's model on those too."""
    attributes = span.attributes
    if "db.system.name" in attributes or "db.system" in attributes:
        return True
    is_named_so = _PLUMBING_NAME(span.name) or any(name in attributes for name in _PLUMBING_ATTRIBUTES)
    return bool(is_named_so) and not _has_answer(span)


def _is_model_call(span: Span, work: str) -> bool:
    """Whether a span called a model. A model's name alone does not show that it was called."""
    attributes = span.attributes
    if is_plumbing(span):
        return False
    # The author of a home-made tracer gives `model` only to a call.
    if span.origin == "jsonl" or _has_answer(span):
        return True
    if _MODEL_WORK(work) or str(attributes.get(attrs.REQUEST_MODEL)) in work:
        return True
    described = (name for name in attributes if name.startswith(_REQUEST_PREFIXES) and name != attrs.REQUEST_MODEL)
    return attrs.OPERATION not in attributes and any(described)


def _has_answer(span: Span) -> bool:
    return any(name in span.attributes for name in _ANSWER_ATTRIBUTES)
