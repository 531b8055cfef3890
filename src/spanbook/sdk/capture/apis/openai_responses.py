"""OpenAI's Responses API."""

from spanbook.sdk.capture.apis.base import (
    Api,
    Json,
    as_object,
    call_part,
    content_parts,
    objects,
    result_part,
    text_part,
)
from spanbook.sdk.capture.apis.openai_chat import split_system

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Api):
    def read_request(self, request: Json) -> None:
        given = request.get("input")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
        leading, self.messages = split_system(items)
        self.system = content_parts(request.get("instructions")) + (leading or []) or None
        self.is_whole_prompt = not (request.get("previous_response_id") or request.get("conversation"))

    def message(self, message: Json) -> Json:
        kind = str(message.get("type"))
        if "role" in message:
            return {"role": message["role"], "parts": content_parts(message.get("content"))}
        if "call_id" in message and kind.endswith("_output"):
            return {"role": "tool", "parts": [result_part(message["call_id"], message.get("output"))]}
        if "call_id" in message:
            arguments: object = next(
                (message[key] for key in ("arguments", "input", "action", "operation") if key in message), {}
            )
            parts = [call_part(message["call_id"], message.get("name") or kind.removesuffix("_call"), arguments)]
        elif kind == "reasoning":
            parts = [text_part(each.get("text"), kind) for each in objects(message.get("summary"))]
        else:
            parts = [message]
        return {"role": "assistant", "parts": parts}

    def read_response(self, response: Json) -> None:
        self.response_id = response.get("id")
        self.response_model = response.get("model")
        self.service_tier = response.get("service_tier")
        self.error = response.get("error")
        self._count(response.get("usage"))
        if (status := response.get("status")) not in ("queued", "in_progress"):
            self.finish_reason = as_object(response.get("incomplete_details")).get("reason") or status
        self.reply = response | {"output": response.get("output") or self.reply.get("output")}
        if output := objects(response.get("output")):
            self._parts = [part for item in output for part in self.message(item)["parts"]]

    def read_event(self, event: Json) -> bool:
        kind = event.get("type") or ""
        if kind.endswith(".delta"):
            if kind == "response.output_text.delta":
                self._extend(event.get("output_index"), "text", event.get("delta"))
            return bool(event.get("delta"))
        item = as_object(event.get("item"))
        if kind == "response.output_item.done" and event.get("output_index") not in self._growing:
            # Some servers leave the output out of the last event.
            self._parts += self.message(item)["parts"]
            self.reply["output"] = self.reply.get("output") or []
            self.reply["output"].append(item)
        elif kind == "error":
            self.error = event.get("error") or event
        elif "response" in event:
            self.read_response(as_object(event["response"]))
            self.is_complete = kind in _LAST_EVENTS
        return "call_id" in item
