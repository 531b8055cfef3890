"""OpenInference, which Arize Phoenix's instrumentations write."""

from spanbook.ingest.dialects import editing, langchain, payloads
from spanbook.ingest.dialects.editing import as_json, discard, numbered, rename, set_kind, set_missing, take_prefixed
from spanbook.ingest.dialects.kinds import is_plumbing
from spanbook.model import attrs
from spanbook.model.records import SECOND, Attributes, Span
from spanbook.model.values import as_structure, as_text, dig

_KIND = "openinference.span.kind"
MARKS = (_KIND, "llm.model_name", "llm.token_count.prompt")
SCOPES = ("openinference.",)

_KINDS = editing.COMMON_KINDS | {"turn": "step"}
_MODEL_NAMES = {
    "llm.provider": attrs.PROVIDER,
    "llm.system": attrs.PROVIDER,
    "llm.request.model_name": attrs.REQUEST_MODEL,
    "llm.response.model_name": attrs.RESPONSE_MODEL,
    "llm.model_name": attrs.RESPONSE_MODEL,
    "embedding.model_name": attrs.RESPONSE_MODEL,
    "llm.finish_reason": attrs.FINISH_REASONS,
    "llm.token_count.prompt": attrs.INPUT_TOKENS,
    "llm.token_count.completion": attrs.OUTPUT_TOKENS,
    "llm.token_count.total": attrs.TOTAL_TOKENS,
    "llm.token_count.prompt_details.cache_read": attrs.CACHE_READ_TOKENS,
    "llm.token_count.prompt_details.cache_write": attrs.CACHE_WRITE_TOKENS,
    "llm.token_count.completion_details.reasoning": attrs.REASONING_TOKENS,
}
_TOOL_NAMES = {
    "tool.name": attrs.TOOL_NAME,
    "tool.id": attrs.TOOL_CALL_ID,
    "tool_call.id": attrs.TOOL_CALL_ID,
    "input.value": attrs.TOOL_ARGUMENTS,
    "output.value": attrs.TOOL_RESULT,
}
# Lists that are written as one attribute per field of each item.
_FLATTENED = (
    "llm.input_messages.",
    "llm.output_messages.",
    "llm.tools.",
    "llm.prompts.",
    "llm.choices.",
    "retrieval.documents.",
    "reranker.input_documents.",
    "reranker.output_documents.",
    "embedding.embeddings.",
)


def translate(span: Span) -> None:
    attributes = span.attributes
    lists = _take_lists(attributes)
    # A long conversation can push the kind over the sender's limit on attributes.
    is_model_call = "llm.input_messages." in lists or "llm.model_name" in attributes
    if is_model_call and _KIND not in attributes and "llm.token_count.prompt" not in attributes:
        is_model_call = not is_plumbing(span)
    kind = attributes.pop(_KIND, "LLM" if is_model_call else None)
    if kind is not None:
        _read_span(span, kind, lists)
    for prefix, flat in lists.items():
        attributes[prefix[:-1]] = as_json(numbered(flat))


def _read_span(span: Span, kind: object, lists: dict[str, Attributes]) -> None:
    attributes = span.attributes
    # The OpenAI Agents SDK's steps are chains of this name.
    set_kind(span, _KINDS, "turn" if (kind, span.name) == ("CHAIN", "turn") else kind)
    discard(attributes, ("input.mime_type", "output.mime_type"))
    rename(attributes, _MODEL_NAMES)
    if span.kind == "llm":
        _model_call(span, lists)
    elif span.kind == "tool":
        rename(attributes, _TOOL_NAMES)
        langchain.unwrap_tool_result(span)
    else:
        rename(attributes, {"agent.name": attrs.AGENT_NAME})
    if span.scope.endswith("langchain"):
        langchain.note_metadata(span, as_structure(attributes.get("metadata")))
        span.message = langchain.without_traceback(span.message)


def _take_lists(attributes: Attributes) -> dict[str, Attributes]:
    lists: dict[str, Attributes] = {}
    for name in [name for name in attributes if name.startswith(_FLATTENED)]:
        prefix = name[: name.index(".", name.index(".") + 1) + 1]
        lists.setdefault(prefix, {})[name[len(prefix) :]] = attributes.pop(name)
    return lists


def _model_call(span: Span, lists: dict[str, Attributes]) -> None:
    attributes = span.attributes
    if "llm.output_messages." not in lists:
        _unwrap_completion(attributes)
    if tools := lists.pop("llm.tools.", None):
        attributes[attrs.TOOL_DEFINITIONS] = f"[{','.join(map(str, tools.values()))}]"
    if prompt := lists.pop("llm.input_messages.", None):
        attributes[attrs.INPUT_MESSAGES] = as_json([_message(flat) for flat in numbered(prompt)])
        attributes.pop("input.value", None)
    else:
        payloads.read_request(attributes, "input.value")
    payloads.read_response(attributes, "output.value")
    if (answer := lists.pop("llm.output_messages.", None)) and attrs.OUTPUT_MESSAGES not in attributes:
        attributes[attrs.OUTPUT_MESSAGES] = as_json([_message(flat) for flat in numbered(answer)])
    if attrs.RESPONSE_MODEL not in attributes:
        model = dig(as_structure(attributes.get("llm.invocation_parameters")), "model")
        set_missing(attributes, {attrs.REQUEST_MODEL: as_text(model)})
    for event in span.events:
        if event.name == "First Token Stream Event":
            attributes.setdefault(attrs.TTFT_SECONDS, (event.time_ns - span.start_ns) / SECOND)


def _unwrap_completion(attributes: Attributes) -> None:
    """Take the prompt and the provider's own response out of LlamaIndex's `complete`."""
    output = as_structure(attributes.get("output.value"))
    if isinstance(raw := dig(output, "raw"), dict) and isinstance(text := output.get("text"), str):
        attributes["output.value"] = as_json(raw | {"choices": [{"message": {"role": "assistant", "content": text}}]})
        if prompt := as_text(dig(as_structure(attributes.get("input.value")), "prompt")):
            attributes["input.value"] = as_json({"input": prompt})


def _message(flat: Attributes) -> Attributes:
    """A message in the form of OpenAI's chat API."""
    message = {name.removeprefix("message."): value for name, value in flat.items()}
    if len(message) > 2 or "content" not in message:
        if parts := numbered(take_prefixed(message, "contents.")):
            kept = [take_prefixed(part, "message_content.") for part in parts]
            message.setdefault("content", [part for part in kept if part.get("type") != "tool_use"])
        if calls := numbered(take_prefixed(message, "tool_calls.")):
            message["tool_calls"] = [
                {
                    "type": "function",
                    "id": call.get("tool_call.id"),
                    "function": take_prefixed(call, "tool_call.function."),
                }
                for call in calls
            ]
    return message
