"""Tool spans worked out from the wire: the model asks in one call, and the result is in a later prompt."""

from zlib import crc32

from msgspec import Struct

from spanbook.model import attrs
from spanbook.model.message_parts import Json, genai_message
from spanbook.model.prefix import continues, first_change
from spanbook.model.records import Attributes
from spanbook.model.tool_errors import error_in, reads_as_error
from spanbook.sdk.capture.apis.base import Api
from spanbook.sdk.capture.recent import Recent
from spanbook.sdk.capture.span import WireSpan
from spanbook.sdk.span_state import SpanState


class _Asked(Struct):
    call: WireSpan
    id: str
    name: str
    # What the redactor made of them.
    arguments: Attributes


_asked: Recent[_Asked] = Recent(4096)
# The requests of each reply together, by trace, for results that come as text and name no request.
_replies: Recent[list[_Asked]] = Recent(256)
# How smolagents begins the results of a step, and begins and ends its error.
_OBSERVATION, _ERROR, _RETRY = "Observation:\n", "Error:\n", "try a completely different approach.\n"


def note_requests(call: WireSpan, output: list[Json]) -> list[list[str]]:
    """Remember the tool calls in a reply, and return the [id, name] of each."""
    # The provider ran these itself.
    answered = {str(part.get("id")) for part in output if part.get("type") == "tool_call_response"}
    parts = [part for part in output if part.get("type") == "tool_call" and part.get("name")]
    redactor, trace = call.trace.tracer.redactor, call.trace.id
    requests = [
        _Asked(call, str(part["id"] or ""), str(part["name"]), redactor.arguments(part["arguments"], trace))
        for part in parts
        if str(part["id"]) not in answered
    ]
    # The newest is taken first, and results without ids come in the order of their requests.
    for request in reversed(requests if call.parent else ()):
        _asked.add((trace, request.id or request.name), request)
    if requests and call.parent:
        _replies.add((trace, ""), requests)
    return [[request.id, request.name] for request in requests]


def note_results(call: WireSpan, api: Api) -> None:
    """Write a span for each new tool result in a prompt, and note the ids of the requests that it answers."""
    answers: list[str] = []
    past_last_turn = repeats_requests = False
    last: Json | None = None
    for message in map(genai_message, reversed(api.messages)):
        last = last or message
        results = [part for part in message["parts"] if part.get("type") == "tool_call_response"]
        if message["role"] == "assistant":
            past_last_turn = True
            repeats_requests = repeats_requests or any(part.get("type") == "tool_call" for part in message["parts"])
            continue
        # Some clients put each result right after its request, so a new one may come before the model's last turn.
        found = [(result, _request_for(call, result, by_name=not past_last_turn)) for result in results]
        if past_last_turn and not any(request for _, request in found):
            break
        for result, request in found:
            if request is not None:
                _write_span(request, result, call)
        answers[:0] = [request.id if request else str(result["id"] or "") for result, request in found]
    if not answers and last is not None:
        answers = _read_observation(call, last, len(api.messages))
    # A client that does not repeat the requests as such may have given their results as text, which cannot be told.
    is_told = answers or repeats_requests or not (past_last_turn and api.is_whole_prompt)
    opens = api.is_whole_prompt and not (past_last_turn or answers)
    call.note({attrs.TOOL_ANSWERS: answers if is_told else None, attrs.PROMPT_OPENS: opens or None})
    if not api.is_whole_prompt:
        call.note({attrs.PROMPT_CONTINUES: True})


def _read_observation(call: WireSpan, message: Json, messages: int) -> list[str]:
    """Write a span for each request that a message answers in plain text, as smolagents does. Returns their ids."""
    text = message["parts"][-1].get("content") if message["parts"] else None
    if type(text) is not str or not (text.startswith(_OBSERVATION) or text.endswith(_RETRY)):
        return []

    def came_before(requests: list[_Asked]) -> bool:
        asking, answering = requests[0].call.record, call.record
        # An error is added to the last message, and not sent as a new one.
        return bool(asking and answering and first_change(asking.attributes, answering.attributes) in (0, messages))

    requests = _replies.take((call.trace.id, ""), came_before) or []
    failed = None
    if text.endswith(_RETRY) and requests:
        text = text[text.rfind(_ERROR) :]
        failed = next((request for request in requests if f"'{request.name}'" in text), requests[0])
    for request in requests:
        # Requests made together share one text. After an error, what became of the others is not in it.
        _write_span(request, {"response": text} if failed is None or request is failed else {}, call)
    return [request.id for request in requests]


def _request_for(call: WireSpan, result: Json, *, by_name: bool) -> _Asked | None:
    """Take the remembered request that a result answers, preferring one of the same conversation."""

    def in_this_conversation(request: _Asked) -> bool:
        asking, answering = request.call.record, call.record
        return bool(asking and answering and continues(asking.attributes, answering.attributes))

    # A client may invent an id for a request that had none.
    for name in filter(None, (result["id"], by_name and result.get("name"))):
        key = (call.trace.id, str(name))
        if request := _asked.take(key, in_this_conversation) or _asked.take(key):
            return request
    return None


def _write_span(request: _Asked, result: Json, answering: WireSpan) -> None:
    """Write a tool's span, which lasts from the end of the call that asked to the start of the one that answers."""
    parent = _around_both(request.call, answering)
    asked, answered = request.call.record, answering.record
    if parent is None or parent.record is None or asked is None or answered is None:
        return
    answering.conversation = request.call.conversation or crc32(asked.span_id.encode())
    flagged, response = result.get("is_error"), result.get("response")
    in_words = not flagged and reads_as_error(response, only_evidence=flagged is None)
    is_known = in_words or flagged is not None
    attributes = {
        attrs.OPERATION: "execute_tool",
        attrs.TOOL_NAME: request.name,
        attrs.TOOL_CALL_ID: request.id or None,
        **request.arguments,
        attrs.TOOL_RESULT: "null" if result and response is None else response,
        attrs.TOOL_OK: not (flagged or in_words) if is_known else None,
        attrs.FAILURE_INFERRED: in_words or None,
        **(error_in(response) if flagged or in_words else {}),
        attrs.INFERRED: True,
        attrs.TOOL_CONVERSATION: answering.conversation,
        attrs.NEARNESS: attrs.INFERRED_FROM_THE_WIRE,
    }
    times = min(asked.end_ns or asked.start_ns, answered.start_ns), answered.start_ns
    answering.write_other(f"execute_tool {request.name}", "tool", parent.record, times, attributes)


def _around_both(first: SpanState, second: SpanState) -> SpanState | None:
    around_first = {span.record.span_id for span in first.lineage() if span.record}
    return next((span for span in second.lineage() if span.record and span.record.span_id in around_first), None)
