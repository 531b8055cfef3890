"""Amazon Bedrock's Converse and ConverseStream, and InvokeModel for models other than Claude."""

from typing import Any

from spanbook.model.values import dig
from spanbook.sdk.capture.apis.base import Api, Json, as_object, call_part, objects, result_part, text_part


class Converse(Api):
    provider = "aws.bedrock"

    def read_request(self, request: Json) -> None:
        self.system = [_part(each) for each in _blocks(request.get("system"))] or None
        config = as_object(request.get("toolConfig"))
        self.asked_tier = dig(self.asked_tier, "type")
        if request.get("guardrailConfig"):
            self.extras["guardrail"] = 1
        if any("systemTool" in tool for tool in objects(config.get("tools"))):
            self.extras["system_tool"] = 1
        self.tools = _blocks(config.get("tools")) or None
        self._tool_choice = next(iter(as_object(config.get("toolChoice"))), None)
        self.messages = [each | {"content": _blocks(each.get("content"))} for each in objects(request["messages"])]

    def message(self, message: Json) -> Json:
        return {"role": message.get("role"), "parts": [_part(each) for each in objects(message.get("content"))]}

    def read_response(self, response: Json) -> None:
        self.finish_reason = response.get("stopReason")
        self._read_metadata(response)
        self._parts = self.message(as_object(as_object(response.get("output")).get("message")))["parts"]

    def read_event(self, event: Json) -> bool:
        key, delta = event.get("contentBlockIndex"), as_object(event.get("delta"))
        if "toolUse" in as_object(event.get("start")):
            self._begin(key, _part(event["start"]))
            return True
        self.finish_reason = event.get("stopReason") or self.finish_reason
        self.error = event.get("error") or self.error
        if "usage" in event:
            self._read_metadata(event)
            self.is_complete = True
        return (
            self._extend(key, "text", delta.get("text"))
            or self._extend(key, "tool_call", as_object(delta.get("toolUse")).get("input"))
            or self._extend(key, "reasoning", as_object(delta.get("reasoningContent")).get("text"))
        )

    def _read_metadata(self, body: Json) -> None:
        self._count(body.get("usage"))
        is_optimized = dig(body, "performanceConfig", "latency") == "optimized"
        self.service_tier = "optimized" if is_optimized else dig(body, "serviceTier", "type")
        self.response_model = dig(body, "trace", "promptRouter", "invokedModelId")


class InvokeModel(Api):
    """Reads only the counts that Bedrock adds, in headers or at a stream's end: each model has its own body."""

    provider = "aws.bedrock"

    def read_request(self, request: Json) -> None:
        self.is_whole_prompt = False
        self.operation = "embeddings" if "embed" in (self.model or "") else "text_completion"

    def read_response(self, response: Json) -> None:
        pass

    def read_event(self, event: Json) -> bool:
        self.error = event.get("error") or self.error
        if metrics := as_object(event.get("amazon-bedrock-invocationMetrics")):
            self._count({name.replace("TokenCount", "Tokens"): count for name, count in metrics.items()})
            self.is_complete = True
        return not metrics


def _blocks(blocks: Any) -> list[Json]:
    """Return content blocks without cache points, which move from call to call and change no prefix."""
    return [each for each in objects(blocks) if "cachePoint" not in each]


def _part(block: Json) -> Json:
    if call := as_object(block.get("toolUse")):
        return call_part(call.get("toolUseId"), call.get("name"), call.get("input"))
    if answer := as_object(block.get("toolResult")):
        failed = answer["status"] == "error" if answer.get("status") else None
        return result_part(answer.get("toolUseId"), answer.get("content"), failed=failed)
    return text_part(block["text"]) if "text" in block else block
