"""GenAI messages that travel as events, one for each message or one for a whole call."""

from spanbook.ingest.dialects.editing import as_json, set_missing
from spanbook.model import attrs
from spanbook.model.records import Attributes, Log, Span
from spanbook.model.values import as_structure

_DETAILS = "gen_ai.client.inference.operation.details"
_CHOICE = "gen_ai.choice"
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def is_message(event_name: str) -> bool:
    return event_name in _ROLES or event_name in (_CHOICE, _DETAILS)


def gather(span: Span) -> None:
    """Turn a span's message events into its attributes, so that a long conversation is one value."""
    prompt, answers = [], []
    for event in span.events:
        if event.name in _ROLES:
            prompt.append(_message(_ROLES[event.name], event.attributes, "content"))
        elif event.name == _CHOICE:
            answers.append(_message("assistant", event.attributes, "message"))
        elif event.name == _DETAILS:
            set_missing(span.attributes, event.attributes)
    for name, messages in ((attrs.INPUT_MESSAGES, prompt), (attrs.OUTPUT_MESSAGES, answers)):
        if messages:
            span.attributes.setdefault(name, as_json(messages))
    span.events = tuple(event for event in span.events if not is_message(event.name))


def name_user_message(log: Log) -> None:
    """Give a user's message the name of a prompt, under which a digest finds what was asked."""
    if _ROLES.get(log.event) == "user" and isinstance(log.body, dict):
        log.attributes.setdefault(attrs.INPUT_MESSAGES, [{"role": "user"} | log.body])
        log.body = None


def _message(role: str, fields: Attributes, text: str) -> Attributes:
    content = as_structure(fields.get(text))
    if text == "message" and isinstance(content, dict):
        return content
    return {"role": role, **{name: as_structure(fields[name]) for name in fields if name != text}, "content": content}
