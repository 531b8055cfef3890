"""OpenAI's chat completions and completions, which many other servers also speak."""

from itertools import takewhile
from typing import Any

from spanbook.model.message_parts import Json, as_object, content_parts, genai_message, objects, tool_call_part
from spanbook.model.values import as_list, as_text
from spanbook.pricing.replies import TOOL_TRACES
from spanbook.sdk.capture.apis.base import Api

# Servers that run the model themselves, by how their `system_fingerprint` begins.
_LOCAL_SERVERS = {"fp_ollama": "ollama", "vllm": "vllm"}
# Options by which a request has the provider search, for a fee that its usage may not show.
_PAID_OPTIONS = ("web_search_options", "search_parameters", "enable_search", "plugins")


class Chat(Api):
    def read_request(self, request: Json) -> None:
        self.system, self.messages = split_system(objects(request["messages"]))
        paid = [name for name in _PAID_OPTIONS if request.get(name) not in (None, False, [])]
        paid += [kind for tool in objects(self.tools) if (kind := tool.get("type")) not in (None, "function", "custom")]
        self.extras = {str(name): 1 for name in paid}

    def read_response(self, response: Json) -> None:
        self._read_envelope(response)
        for choice in objects(response.get("choices"))[:1]:
            self.finish_reason = choice.get("finish_reason")
            self._note_tools(as_object(choice.get("message")))
            self._parts = genai_message(as_object(choice.get("message")) or {"content": choice.get("text")})["parts"]

    def read_event(self, event: Json) -> bool:
        if not self.response_id or event.get("usage") or "error" in event or "x_groq" in event:
            self._read_envelope(event)
        has_content = False
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            if "usage" in choice:  # as Moonshot streams it
                self._count(choice["usage"])
            if choice.get("finish_reason"):
                self._read_envelope(event)
                self.finish_reason, self.is_complete = choice["finish_reason"], True
            delta = choice.get("delta") or {"content": choice.get("text")}
            has_content = self._extend("text", "text", delta.get("content"))
            if len(delta) > 1 or not has_content:
                has_content |= self._read_other_content(delta)
        return has_content

    def _read_other_content(self, delta: Json) -> bool:
        calls = objects(delta.get("tool_calls"))
        if "executed_tools" in delta:
            self._note_tools(delta)
        for call in calls:
            key, part = call.get("index"), tool_call_part(call)
            # Some servers give every call the same index.
            if key not in self._growing or (part["id"] and part["id"] != self._growing[key]["id"]):
                self._begin(key, part)
            self._extend(key, "tool_call", _arguments(call))
        thought = self._extend("reasoning", "reasoning", delta.get("reasoning_content") or delta.get("reasoning"))
        return self._extend("text", "text", delta.get("refusal")) or thought or bool(calls or delta.get("audio"))

    def _read_envelope(self, body: Json) -> None:
        self.response_id = body.get("id") or self.response_id
        self.response_model = body.get("model") or self.response_model
        self.service_tier = body.get("service_tier") or self.service_tier
        self.error = body.get("error") or self.error
        groq = as_object(body.get("x_groq"))
        self._count(body.get("usage") or groq.get("usage"))
        if groq or not TOOL_TRACES.isdisjoint(body):
            self._note_tools(body)
            self._note_tools(groq)
        if server := as_text(body.get("system_fingerprint")):
            self.provider = next((name for start, name in _LOCAL_SERVERS.items() if server.startswith(start)), None)

    def _note_tools(self, part: Json) -> None:
        for name in part.keys() & TOOL_TRACES:
            self.reply[name] = part[name] or self.reply.get(name)


class Completions(Chat):
    operation = "text_completion"

    def read_request(self, request: Json) -> None:
        self.messages = as_messages(request["prompt"])


def split_system(messages: list[Json]) -> tuple[list[Json] | None, list[Json]]:
    """Split messages into the parts of the leading system messages, and the rest."""
    leading = list(takewhile(lambda each: each.get("role") in ("system", "developer"), messages))
    return [part for each in leading for part in content_parts(each.get("content"))] or None, messages[len(leading) :]


def as_messages(texts: Any) -> list[Json]:
    return [{"role": "user", "content": each} for each in as_list(texts) or [texts] if isinstance(each, str)]


def _arguments(call: Json) -> Any:
    return as_object(call.get("function")).get("arguments") or as_object(call.get("custom")).get("input")
