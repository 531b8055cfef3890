"""What the terminal and the page say of keys."""

from typing import TYPE_CHECKING

from spanbook.model.roles import Role

if TYPE_CHECKING:
    from spanbook.features.keys.managing import KeyEntry

TEMPLATE_NAME = "key_words"
ROLES: dict[Role, str] = {
    "sender": "sends telemetry, and reads nothing",
    "viewer": "sees figures, and no content",
    "reader": "also sees content",
    "reviewer": "also gives verdicts and notes, and changes data sets",
    "admin": "also sends, and makes and revokes keys",
    "feedback": "only scores a run whose id it knows",
}
NO_KEYS = "There are no keys. `spanbook keys create NAME --workspace W --role R` makes one."


def limits(key: "KeyEntry") -> str:
    if key.rate is None:
        return ""
    return f"{key.rate:,} a minute, from {', '.join(key.origins) or 'programs but no web page'}"
