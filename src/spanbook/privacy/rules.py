"""What a secret or an identity looks like, by its value and by the key that it sits under.

Every pattern takes linear time: a repeat is bounded, or can only begin at the start of its run.
"""

import re
from collections.abc import Callable
from itertools import groupby

from msgspec import Struct


class Rule(Struct, frozen=True):
    name: str
    # The part to replace is the group named `it`, or else the whole match.
    pattern: str
    # An identity becomes a pseudonym of this normal form, or is left if that is None. A secret has no form.
    identity: Callable[[str], str | None] | None = None
    # Text without one of these, in lower case, cannot match. Checking that is far cheaper than searching.
    hints: tuple[str, ...] = ()


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _phone(text: str) -> str | None:
    digits = _digits(text)
    return digits if 9 <= len(digits) <= 15 else None


def _card(text: str) -> str | None:
    digits = _digits(text)
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return digits if luhn % 10 == 0 else None


# Error messages often quote text with its escapes, as in `\nsk-...` or `%20sk-...`.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
# A number inside an id, a decimal or a longer number is left alone.
_NUMBER_START = r"(?<![A-Za-z0-9_])(?<![A-Za-z0-9][-.])"
_NUMBER_END = r"(?![A-Za-z0-9_]|[-.][0-9]|-[A-Za-z])"
_API_KEYS = {
    "sk-": r"sk-(?=[A-Za-z_-]{0,200}[0-9A-Z])[A-Za-z0-9_-]{16,}",
    **{prefix: rf"{prefix}(?:live|test)_[A-Za-z0-9]{{12,}}" for prefix in ("sk_", "rk_")},
    "akia": r"AKIA[A-Z0-9]{16}",
    "asia": r"ASIA[A-Z0-9]{16}",
    "aiza": r"AIza[A-Za-z0-9_-]{30,}",
    "ya29.": r"ya29\.[A-Za-z0-9_-]{20,}",
    **{f"gh{kind}_": rf"gh{kind}_[A-Za-z0-9]{{20,}}" for kind in "pousr"},
    "github_": r"github_pat_[A-Za-z0-9_]{20,}",
    "glpat-": r"glpat-[A-Za-z0-9_-]{16,}",
    **{f"xox{kind}-": rf"xox{kind}-[A-Za-z0-9-]{{10,}}" for kind in "abeprs"},
    "pypi-": r"pypi-[A-Za-z0-9_-]{50,}",
    **{prefix: rf"{prefix}[A-Za-z0-9]{{24,}}" for prefix in ("hf_", "gsk_", "xai-", "npm_", "pplx-", "whsec_")},
}
_SECRET_WORDS = "password|passwd|passphrase|secret|api[_ -]?key|(?:access|private|secret)[_-]?key|token|signature"
_ASSIGNED = r"""\\?["']?[ \t]{0,8}[:=][ \t]{0,8}"""
_NOT_MARKED = r"(?!\[redacted:)"

RULES = (
    Rule(
        "private_key",
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END [A-Z ]{0,60}-----|\Z)",
        hints=("-----begin ",),
    ),
    Rule("url_credentials", rf"://{_NOT_MARKED}(?P<it>[^\s/?#]{{1,512}})@", hints=("://",)),
    Rule("api_key", rf"{_START}(?:{'|'.join(_API_KEYS.values())})", hints=tuple(_API_KEYS)),
    Rule("jwt", r"(?<![A-Za-z0-9_-])eyJ[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]{4,}+\.[A-Za-z0-9_-]*", hints=("eyj",)),
    Rule(
        "bearer_token",
        rf"{_START}(?i:bearer) {{1,4}}(?![A-Za-z][a-z]{{0,15}}(?![\w~+/=-]|\.\w))(?P<it>[\w.~+/=-]{{6,}})",
        hints=("bearer ",),
    ),
    Rule(
        "credential",
        rf"""(?i:authorization|cookie){_ASSIGNED}\\?["']?+(?![ \t]|(?:\w{{1,12}} )?\[redacted:)(?P<it>[^\r\n"']+)""",
        hints=("authorization", "cookie"),
    ),
    Rule(
        "credential",
        # Not "Unexpected token: x" or "first_token=12", which name no secret.
        rf"(?i:{_SECRET_WORDS})(?<!nexpected token)(?<!first_token)(?<!per_token){_ASSIGNED}"
        rf"""(?:\\?["'])?+{_NOT_MARKED}(?P<it>(?<=")[^"\r\n]+|(?<=')[^'\r\n]+|[^\s"'&,;]{{3,}})""",
        hints=("passw", "passphrase", "secret", "key", "token", "signature"),
    ),
    Rule(
        "credential",
        # These words name a secret only in a URL, which HTTP errors quote. A short value is a label.
        r"[?&](?i:key|sig|appid|code)=(?P<it>[\w%+/=.~-]{12,})",
        hints=("key=", "sig=", "appid=", "code="),
    ),
    Rule(
        "email",
        r"(?<![\w.%+-])[\w.%+-]++@(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}(?<!\.png)",
        identity=str.lower,
        hints=("@",),
    ),
    Rule(
        "email",
        # As it is written in a URL.
        r"(?<![\w.+-])[\w.+-]++%40(?:[\w-]{1,63}+\.){1,8}[A-Za-z]{2,24}",
        identity=lambda text: text.lower().replace("%40", "@"),
        hints=("%40",),
    ),
    Rule(
        "card",
        rf"{_NUMBER_START}(?:(?:[3-6][0-9]|2[2-7])[0-9]{{13,14}}|[2-6][0-9]{{3}}(?:[ -][0-9]{{4}}){{3}}"
        rf"|3[0-9]{{3}}[ -][0-9]{{6}}[ -][0-9]{{4,5}}){_NUMBER_END}",
        identity=_card,
    ),
    Rule(
        "national_id",
        # The United States, Taiwan, China and the United Kingdom.
        rf"{_NUMBER_START}(?:[0-9]{{3}}-[0-9]{{2}}-[0-9]{{4}}|[A-Z][12][0-9]{{8}}"
        r"|[1-8][0-9]{5}(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9]{4}[0-9Xx]"
        rf"|[A-Z]{{2}} ?[0-9]{{2}} ?[0-9]{{2}} ?[0-9]{{2}} ?[A-D]){_NUMBER_END}",
        identity=str.upper,
    ),
    Rule(
        "phone",
        rf"{_NUMBER_START}(?:\+[1-9](?:[ .-]?\(?[0-9]\)?){{8,14}}"
        rf"|(?:1[ .-])?\([0-9]{{2,4}}\) ?[0-9]{{3,4}}[ .-][0-9]{{4}}"
        r"|(?:1[.-])?[0-9]{3}[.-][0-9]{3,4}[.-][0-9]{4}|0[0-9]{1,4}[ -][0-9]{3,4}[ -][0-9]{3,4}|09[0-9]{8})"
        rf"{_NUMBER_END}",
        identity=_phone,
    ),
)

# The rules without hints are for numbers. Each needs eight digits, or two capitals and six.
_AFTER_DIGIT = r"(?:(?:[ ().-]{0,3}\d){7}|(?:(?<=[A-Z]{2}\d)|(?<=[A-Z]{2} \d))\d ?\d)"
NUMBER_HINT = rf"\d{_AFTER_DIGIT}"
_KEY_PREFIXES = sorted((prefix for prefix in _API_KEYS if prefix.endswith(("-", "_"))), key=len)
_KEY_PREFIX = "|".join(f"(?<={'|'.join(alike)})" for _, alike in groupby(_KEY_PREFIXES, len))
# Finds whatever a rule can match, and the marks of JSON and NUL. Most names and labels have none of it.
# It opens with one character class because the engine skips along those quickly. Then it gives up at once on a digit
# that cannot begin a number, as most of those in an id cannot.
SUSPECT = (
    r"[@%:={\\\x000-9_\-.KSIJBb](?<![a-z0-9][0-9])"
    rf"(?:(?<=\d){_AFTER_DIGIT}|(?<!\d)(?:(?<=[@%:={{\\\x00])"
    rf"|(?<=[_-])(?=[\w-]{{10}})(?:{_KEY_PREFIX})|(?<=-)----"
    r"|(?<=A[KSI])[Iz]|(?<=eyJ)|(?<=ya29\.)|(?<=[Bb])(?i:earer )))"
)
# No rule matches a UUID, or this many hex digits, as in a hash or a trace id: the numbers above are shorter.
LONG_ID_DIGITS = 20

_SECRET_KEY_WORDS = frozenset(
    {
        "authorization", "cookie", "cookies", "password", "passwd", "pwd", "passphrase", "secret", "secrets",
        "credential", "credentials", "apikey", "bearer", "jwt", "cvv", "cvc",
    }
)  # fmt: skip
_SECRET_KEY_ENDINGS = ("apikey", "apikeys", "privatekey", "accesskey", "secretkey", "signingkey", "token", "auth")
_TOKEN_COUNT_ENDINGS = ("firsttoken", "pertoken", "outputtoken", "inputtoken", "lasttoken")
_IDENTITY_KEY_ENDINGS = {
    "phone": ("phone", "phonenumber"),
    "card": ("cardnumber", "creditcard"),
    "national_id": ("nationalid", "passportnumber"),
}


def rule_for_key(key: str) -> str | None:
    """`secret`, the name of an identity rule, or None if the key says nothing about its value."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", key)]
    joined = "".join(words)
    if _SECRET_KEY_WORDS.intersection(words) or joined.endswith(("password", "secret")):
        return "secret"
    if joined.endswith(_SECRET_KEY_ENDINGS) and not joined.endswith(_TOKEN_COUNT_ENDINGS):
        return "secret"
    if "ssn" in words:
        return "national_id"
    return next((name for name, endings in _IDENTITY_KEY_ENDINGS.items() if joined.endswith(endings)), None)
