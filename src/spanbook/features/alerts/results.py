"""What a check of the rules finds. docs/alerts.md describes each field."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from spanbook.features.incidents.results import Incident

Status = Literal["firing", "ok", "unknown"]


class Alert(Struct, kw_only=True):
    """One thing that a rule finds wrong. It has labels and figures, and never content."""

    # It tells a rule's alerts apart, and stays the same from check to check.
    key: str = ""
    summary: str
    # The page that shows more, from the server's root.
    page: str
    where: dict[str, str] = {}
    examples: list[str] = []
    incident: Incident | None = None
    # For a failure mode: when it is no longer new.
    until: datetime | None = None


class RuleState(Struct):
    id: str
    kind: str
    status: Status
    detail: str
    alerts: list[Alert] = []
    # Whether an earlier alert that is not among `alerts` is known to be over.
    is_conclusive: bool = True
    # Whether the check itself failed, which is worse than too little data.
    has_failed: bool = False


class RuleStates(Struct):
    # `ok` only if every rule is.
    status: Status
    rules: list[RuleState]
    notes: list[str] = []


class Message(Struct, kw_only=True):
    """What receivers are told when an alert fires, and again when it resolves."""

    # The same in both messages, and new if the alert fires again later.
    id: str
    status: Literal["firing", "resolved"]
    rule: str
    kind: str
    workspace: str
    summary: str
    link: str
    where: dict[str, str] = {}
    examples: list[str] = []
    labels: dict[str, str] = {}
    start: datetime
    end: datetime | None = None
    # What the rule says at the end.
    resolution: str | None = None
