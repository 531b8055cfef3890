"""The fields of Claude Code's lines that are read."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

_NOTHING = Raw(b"null")


class Line(Struct, rename="camel", gc=False):
    """Any line. A field whose shape differs between types of line is left undecoded."""

    type: str = ""
    subtype: Any = None
    timestamp: datetime | int | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    id: Any = None
    session_id: str | None = None
    is_sidechain: bool | None = None
    cwd: str | None = None
    version: Any = None
    git_branch: Any = None
    custom_title: Any = None
    ai_title: Any = None
    shape: Raw = _NOTHING
    message: Raw = _NOTHING
    attachment: Raw = _NOTHING
    tool_use_result: Raw = _NOTHING
    error: Raw = _NOTHING
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    tool_denial_kind: str | None = None
    request_id: Any = None
    request_ref: str | None = None
    retry_in_ms: float | None = None


class Block(Struct, gc=False):
    type: str
    id: str = ""
    name: str = ""
    input: Any = None
    text: Raw = _NOTHING
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class Answer(Struct, gc=False):
    id: str
    model: str
    content: list[Block] | str
    usage: Raw
    stop_reason: str | None = None


class Question(Struct, gc=False):
    content: list[Block] | str


class Attachment(Struct, gc=False):
    type: str = ""
    sent: Any = None
    came: Any = None


LINE = Decoder(Line)
ANSWER = Decoder(Answer)
QUESTION = Decoder(Question)
ATTACHMENT = Decoder(Attachment)
