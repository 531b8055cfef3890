"""A message as each kind of receiver takes it."""

import html
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from spanbook.features.alerts.results import Message
from spanbook.model.printable import printable
from spanbook.model.wording import shortened

# Escaping can make it five times as long, and Slack takes 3,000 characters in a block.
_SLACK_CHARACTERS = 590
# Slack links an address, and may read @name as a mention, unless a word joiner follows this character.
_LINKED = re.compile(r"[@#]|:(?=//)|\.(?=[^\W\d]{2})")
# Alertmanager resolves an alert by itself at its end. That must not happen merely because the server is down.
_LASTS = timedelta(days=1)


def for_webhook(message: Message) -> dict[str, Any]:
    return {"type": f"alert.{message.status}", "timestamp": message.end or message.start, "data": message}


def for_slack(message: Message) -> dict[str, Any]:
    """Lay out a message in which only the link is markup."""
    title = f"{message.status.capitalize()}: {message.rule}"
    title += "" if message.workspace == "default" else f" in {message.workspace}"
    lines = [f"Was: {message.summary}", f"Now: {message.resolution}"] if message.end else [message.summary]
    texts = [_slack_text(line) for line in (title, *lines)]
    blocks = [{"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}} for text in texts]
    link = f"<{html.escape(message.link, quote=False)}|Open in Spanbook>"
    if message.link.startswith("http"):
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}})
    return {"text": "\n".join(texts), "mrkdwn": False, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def for_alertmanager(message: Message) -> dict[str, Any]:
    where = {re.sub(r"\W|^(?=[\d_]|$)", "_", name, flags=re.ASCII): value for name, value in message.where.items()}
    own = {"alertname": message.rule, "kind": message.kind, "workspace": message.workspace, "alert_id": message.id}
    annotations = {"summary": message.summary, "resolution": message.resolution, "examples": " ".join(message.examples)}
    return {
        "labels": {name: value for name, value in (where | message.labels | own).items() if value},
        "annotations": {name: text for name, text in annotations.items() if text},
        "startsAt": message.start,
        "endsAt": message.end or datetime.now(UTC) + _LASTS,
    } | ({"generatorURL": message.link} if message.link.startswith("http") else {})


def _slack_text(text: str) -> str:
    unlinked = _LINKED.sub("\\g<0>\u2060", shortened(printable(text), _SLACK_CHARACTERS))
    return html.escape(unlinked, quote=False)
