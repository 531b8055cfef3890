"""What a name says about the value that it is given."""

import re
from functools import lru_cache
from typing import Literal

# `sure`: any literal value is a secret. `maybe`: one that looks random is.
Secrecy = Literal["sure", "maybe"]

# "Password", "secret key" and "token" in other languages.
FOREIGN_NAMES = (
    "密码", "密碼", "口令", "密钥", "密鑰", "秘钥", "金鑰", "令牌", "パスワード", "비밀번호", "пароль", "contraseña",
    "senha", "mot de passe",
)  # fmt: skip

_SURE_ENDING = (
    r"(?:pass(?:word|wd|wort|phrase|code)|pwd|secret|requirepass"
    r"|(?:db|sql|pg|redis|mongo|smtp|mail|ftp|ssh|proxy|admin|root|user|auth|store|key)(?:pass|pw)"
    r"|(?:api|access|secret|private|signing|account|subscription|encryption|master|license|openai|anthropic)key"
    r"|(?:api|access|auth|refresh|bearer|bot|session|security|private|secret|github|gitlab|slack|hf|npm|vault)token)"
    r"(?:base|value|str|string|plain|text|data|hex|b|prod|dev|test|live|old|new|confirm|confirmation)?$"
)
_MAYBE_WORDS = frozenset(
    {"key", "keys", "token", "secret", "secrets", "password", "pass", "pw", "auth", "credential", "credentials"}
    | {"creds", "signature", "apikey", "salt"}
)
# A name that ends in one of these describes a secret, and does not hold one.
_ABOUT_A_SECRET = (
    r"(?:file|path|dir|name|ids?|ur[il]|endpoint|type|length|len|size|count|limit|env|var|ref|arn|header|field|prefix"
    r"|prompt|policy|version|method|mode|algorithm|format|pattern|re|regex|class|enabled|required|at|time|ttl|user"
    r"|host|port|provider|hash|fingerprint|address)$"
)
_NO_SECRET = (
    r"(?:cache|primary|foreign|sort|partition|idempotency|public|pub|publishable|object|row|routing|hash|group|dedup"
    r"|issue|project|lookup|host|gpg|site)key$|(?:first|per|last|next|page|pad|eos|bos|continuation)token$"
)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy | None:
    if name.lower().endswith(FOREIGN_NAMES):
        return "sure"
    words = words_of(name)
    joined = "".join(words)
    if re.search(_SURE_ENDING, joined):
        return "sure"
    if not words or re.match(_ABOUT_A_SECRET, words[-1]) or re.search(_NO_SECRET, joined):
        return None
    if name.isupper() and len(words) > 1 and ("password" in words or words[-1] in ("pass", "pw")):
        return "sure"
    return "maybe" if _MAYBE_WORDS.intersection(words) else None


def names_an_id(name: str) -> bool:
    """Whether a long number under this name is an id, and no card's number."""
    words = words_of(name)
    ids = ("id", "ids", "order", "ref", "reference", "invoice", "tracking", "trace", "ticket", "timestamp", "seed")
    return any(word in ids for word in words[-2:]) and "card" not in words
