"""The attributes by which a record names a user or a session. The first of each is ours."""

import re

from spanbook.model import attrs

_PROPERTY = "traceloop.association.properties."
_VERCEL = "ai.telemetry.metadata."

NAMES = {
    "user": (
        attrs.USER, "user.email", "user.name", "user.full_name", "user.hash", "user.account_id", "user.account_uuid",
        "enduser.id", "enduser.email", "enduser.pseudo.id", "user", "user_id", "userId", "user_email", "userEmail",
        "email", "gen_ai.user.id", "gen_ai.request.user", "llm.user", "langfuse.user.id", "mlflow.user",
        "langsmith.metadata.user_id", _PROPERTY + "user_id", _PROPERTY + "user_email", _PROPERTY + "user_name",
        _VERCEL + "userId", _VERCEL + "userEmail",
    ),
    "session": (
        attrs.SESSION, "session.id", "session_id", "sessionId", "conversation.id", "conversation_id", "thread_id",
        "langfuse.session.id", "langsmith.trace.session_id", "langsmith.metadata.thread_id",
        _PROPERTY + "session_id", _PROPERTY + "conversation_id", _PROPERTY + "thread_id", _VERCEL + "sessionId",
    ),
}  # fmt: skip


def is_email(name: str) -> bool:
    return "@" in name and re.fullmatch(r"[^@\s]+@[^@\s]+", name) is not None


def normal_name(name: str) -> str:
    """Normalise a user's id: an email address is trimmed and lower-cased, and any other id stays exact."""
    return name.strip().lower() if is_email(name.strip()) else name
