"""Put another model or system prompt into a model call's request, in whichever API it is."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import msgspec

from spanbook.errors import SpanbookError
from spanbook.model.message_parts import Json, objects
from spanbook.model.values import decode_json
from spanbook.replay.playback.live.options import LiveOptions
from spanbook.sdk.capture.apis.anthropic import Messages
from spanbook.sdk.capture.apis.base import Api
from spanbook.sdk.capture.apis.bedrock import Converse
from spanbook.sdk.capture.apis.cohere import CohereChat, CohereChatV1
from spanbook.sdk.capture.apis.gemini import GenerateContent
from spanbook.sdk.capture.apis.gemini_interactions import Interactions
from spanbook.sdk.capture.apis.ollama import OllamaChat, OllamaGenerate
from spanbook.sdk.capture.apis.openai_chat import Chat, split_system
from spanbook.sdk.capture.apis.openai_responses import Responses
from spanbook.sdk.capture.recognition import reader_for
from spanbook.sdk.capture.request import Request, header_text

# Embeddings and images keep their models.
_TEXT_OPERATIONS = ("chat", "generate_content", "text_completion")
# Where Bedrock, Azure and Google name the model in a URL.
_MODEL_IN_URL = re.compile(
    r"(?<=/model/).+(?=/(?:converse|invoke))|(?<=/deployments/)[^/]+|(?<=/models/)[^/]+?(?=(?::|%3A)[a-z]\w+(?:\?|$))"
)


class Rewrite(msgspec.Struct):
    """A changed request."""

    body: bytes
    model: str | None

    def url(self, url: str) -> str:
        """Return a URL, or its path, with the new model wherever it names one."""
        model = self.model
        return url if model is None else _MODEL_IN_URL.sub(lambda _: quote(model, safe="@"), url, count=1)

    def applied_to(self, request: Request) -> Request:
        return msgspec.structs.replace(request, path=self.url(request.path), body=self.body)


class Rewriter:
    def __init__(self, options: LiveOptions) -> None:
        self._old_model, _, self._model = (name.strip() for name in (options.model or "").rpartition("="))
        self._system_prompt = options.system_prompt
        # The prompt that a given text replaces. Other agents keep theirs.
        self._replaced: str | None = None

    def rewrite(self, request: Request, api: Api) -> Rewrite | None:
        """Return the changed request, or None if it stays. Raises SpanbookError if it cannot be changed."""
        if api.operation not in _TEXT_OPERATIONS or request.body is None:
            if api.unrecognised and (self._model or self._system_prompt):
                raise SpanbookError(f"The API at {api.unrecognised} is not one whose requests can be changed.")
            return None
        model, prompt = self._new_model(api), self._new_prompt(system_text(api))
        if model is None and prompt is None:
            return None
        if header_text(request.headers, "authorization").startswith("AWS4-"):
            raise SpanbookError("This request is signed with AWS keys, so its model and prompt cannot be changed.")
        body: Json = decode_json(request.body)
        if model is not None and "model" in body:
            body["model"] = model
        if prompt is not None:
            if (set_prompt := _PROMPT_SETTERS.get(type(api))) is None:
                raise SpanbookError("This request's API has no system prompt to replace.")
            set_prompt(body, prompt)
        rewrite = Rewrite(msgspec.json.encode(body), model)
        changed = reader_for(rewrite.applied_to(request))
        if changed is None or changed.model != (model or api.model):
            raise SpanbookError("This request does not name its model in a way that can be changed.")
        return rewrite

    def _new_model(self, api: Api) -> str | None:
        return self._model if self._model not in ("", api.model) and self._old_model in ("", api.model) else None

    def _new_prompt(self, old: str) -> str | None:
        new = self._system_prompt
        if callable(new):
            new = new(old)
        elif new is not None:
            # A prompt that holds the time is still the same agent's in its next call.
            timeless = re.sub(r"\d+", "", old)
            self._replaced = timeless if self._replaced is None else self._replaced
            new = new if timeless == self._replaced else None
        return None if new in (None, old) else str(new)


def system_text(api: Api) -> str:
    return "\n\n".join(str(part["content"]) for part in objects(api.system) if part.get("content"))


def _after_system(messages: list[Any]) -> list[Any]:
    return split_system(messages)[1]


def _set_first_message(body: Json, prompt: str) -> None:
    role = "developer" if body["messages"] and body["messages"][0].get("role") == "developer" else "system"
    body["messages"] = [{"role": role, "content": prompt}, *_after_system(body["messages"])]


def _set_instructions(body: Json, prompt: str) -> None:
    body["instructions"] = prompt
    if isinstance(body.get("input"), list):
        body["input"] = _after_system(body["input"])


def _set_anthropic_system(body: Json, prompt: str) -> None:
    # Without its cache mark, the new prompt would seem dearer than it is.
    marks = [block["cache_control"] for block in objects(body.get("system")) if block.get("cache_control")]
    body["system"] = [{"type": "text", "text": prompt, "cache_control": marks[-1]}] if marks else prompt


def _set_converse_system(body: Json, prompt: str) -> None:
    marks = [block for block in objects(body.get("system")) if "cachePoint" in block]
    body["system"] = [{"text": prompt}, *marks[-1:]]


def _set_gemini_system(body: Json, prompt: str) -> None:
    body.pop("system_instruction", None)
    body["systemInstruction"] = {"parts": [{"text": prompt}]}


def _field_setter(name: str) -> Callable[[Json, str], None]:
    return lambda body, prompt: body.update({name: prompt})


_PROMPT_SETTERS: dict[type[Api], Callable[[Json, str], None]] = {
    Chat: _set_first_message,
    CohereChat: _set_first_message,
    OllamaChat: _set_first_message,
    Responses: _set_instructions,
    Messages: _set_anthropic_system,
    Converse: _set_converse_system,
    GenerateContent: _set_gemini_system,
    Interactions: _field_setter("system_instruction"),
    CohereChatV1: _field_setter("preamble"),
    OllamaGenerate: _field_setter("system"),
}
