"""What a secret or an identity looks like, by its value and by the key that it sits under.

Every pattern takes linear time: a repeat is bounded, or can only begin at the start of its run.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from msgspec import Struct

from spanbook.privacy import api_keys, assignments
from spanbook.privacy.assignments import Place, is_template, looks_random
from spanbook.privacy.secret_names import names_an_id, secrecy, words_of


class Rule(Struct, frozen=True):
    name: str
    # The part to replace is the group named `it`, or else the whole match.
    pattern: str
    # An identity becomes a pseudonym of this normal form, or is left if that is None. A secret has no form.
    identity: Callable[[str], str | None] | None = None
    # Text without one of these, in lower case, cannot match. Checking that is far cheaper than searching.
    hints: tuple[str, ...] = ()
    # For what a pattern cannot decide: the part to replace, or None to leave the match alone.
    locate: Callable[[re.Match[str]], Place | None] | None = None
    # Finds each character at which a match can start, far quicker than a pattern that opens with a lookbehind.
    starts: str = ""


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _phone(text: str) -> str | None:
    digits = _digits(text)
    is_decimal = re.fullmatch(r"\+\d{4,}\.\d+", text)
    return digits if 9 <= len(digits) <= 15 and not is_decimal else None


def _card(text: str) -> str | None:
    digits = _digits(text)
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return digits if luhn % 10 == 0 else None


def _unless_an_id(match: re.Match[str]) -> Place | None:
    """A card number's place, unless it is an id. One number in ten passes the check digit, so that is not enough."""
    before = match.string[max(0, match.start() - 32) : match.start()]
    if match[0].isdigit() and not re.search("(?i)card|卡", before):
        is_id = before.endswith(("/", "#")) or names_an_id(before)
        return None if is_id or not re.fullmatch(_ISSUED, match[0]) else match.span()
    return match.span()


def _unless_a_template(match: re.Match[str]) -> Place | None:
    """A credential's place, inside any quotes, unless it is only a template or the user of a Git remote."""
    given, (start, end) = match["it"], match.span("it")
    if len(given) > 2 and given[0] == given[-1] and given[0] in "\"'":
        given, start, end = given[1:-1], start + 1, end - 1
    secret = given.partition(":")[2] or given
    return None if is_template(given) or is_template(secret) or secret in ("git", "hg") else (start, end)


def _unless_words(match: re.Match[str]) -> Place | None:
    """An API key's place, unless its prefix is followed by plain lower-case words."""
    body = match["body"]
    return match.span() if re.search("[0-9A-Z]", body) or looks_random(body) else None


def _if_an_address(match: re.Match[str]) -> Place | None:
    """An email address's place, unless it is a Git remote, a file's name, a decorator or a product of matrices."""
    local, _, domain = match[0].partition("@")
    is_escape = local in ("n", "t", "r") and match.string[match.start() - 1 : match.start()] == "\\"
    is_code = is_escape or not any(map(str.isalnum, local)) or match.string.startswith(("(", "_"), match.end())
    return None if is_code or local in ("git", "hg") or _is_no_domain(domain) else match.span()


@lru_cache(maxsize=1024)
def _is_no_domain(text: str) -> bool:
    return re.search(_NO_DOMAIN, text) is not None


# Visa, Mastercard, Mir, Discover, UnionPay and JCB, and then American Express.
_ISSUED = r"(?=\d{16})(?:4|5[1-5]|220[0-4]|22[2-9]|2[3-6]|27[0-2]|6011|62|64[4-9]|65|35[2-8])\d+|3[47]\d{13}"
_NO_DOMAIN = r"(?i)^self\.|\.(?:png|jpe?g|gif|svg|webp|avif|ico|pdf|[mc]?js|tsx?|css|json|html|txt|t?gz|service|patch)$"
# The scripts that put spaces between words. In others, an address would take its whole sentence with it.
_SPACED = r"A-Za-z\u00c0-\u052f"
_DOMAIN = rf"(?:[{_SPACED}0-9_-]{{1,63}}+\.){{1,8}}[{_SPACED}]{{2,24}}"
# Error messages often quote text with its escapes, as in `\nsk-...`, `\u94a5sk-...` or `%20sk-...`.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2}))"
# A number inside an id, a decimal or a longer number is left alone.
_NUMBER_START = r"(?<![A-Za-z0-9_])(?<![A-Za-z0-9][-.])"
NUMBER_STARTS = r"[0-9A-Z(+](?<![A-Za-z0-9_].)(?=.[0-9 ().-]{6})"
_NUMBER_END = r"(?![A-Za-z0-9_]|[-.][0-9]|-[A-Za-z])"
_ARGUMENT = r"""(?P<it>"[^"\n]{1,256}"|'[^'\n]{1,256}'|[^\s"'`]{1,256})"""
_LATER = r"(?:[^\n|;]|(?<=\\)\n){0,300}?"


@cache
def key_rule(prefix: str) -> Rule:
    return Rule("api_key", f"{_START}{re.escape(prefix)}(?P<body>{api_keys.SHAPES[prefix]})", locate=_unless_words)


RULES = (
    Rule(
        "private_key",
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END [A-Z ]{0,60}-----|\Z)",
        hints=("-----begin ",),
    ),
    Rule(
        "url_credentials",
        # A password may hold `/`, `?` or `#`, but a port and a path are no password.
        r"""://(?P<it>[^\s/?#"]{1,512}(?=@)|[\w.%+-]{0,128}+:(?!\d{1,5}[/?#]|[/\\$%{])[^\s"'<>]{1,256}?"""
        r"(?=@[\w.-]{1,255}+(?![^\s/]{0,64}@)))@",
        hints=("@",),
        locate=_unless_a_template,
    ),
    Rule(
        "webhook",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
        r"|webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks/catch|/open-apis/bot/v2/hook)"
        r"/(?P<it>[A-Za-z0-9/@_-]{12,})",
        hints=("hook",),
    ),
    # Telegram's and Microsoft Entra's, whose mark is not at the start.
    Rule("api_key", r"(?<![0-9])[0-9]{6,12}:AA[A-Za-z0-9_-]{30,}", hints=(":aa",)),
    Rule("api_key", r"[A-Za-z0-9_~.-]{3}[0-9]Q~[A-Za-z0-9_~.-]{30,}", hints=("q~",)),
    Rule("jwt", r"(?<![A-Za-z0-9_-])eyJ[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]{4,}+\.[A-Za-z0-9_-]*", hints=("eyj",)),
    Rule(
        "bearer_token",
        rf"{_START}(?i:bearer) {{1,4}}(?![A-Za-z][a-z]{{0,15}}(?![\w~+/=-]|\.\w))(?P<it>[A-Za-z0-9_.~+/=-]{{6,}})",
        hints=("bearer ",),
    ),
    Rule(
        "credential",
        r"""(?i:authorization|cookie)(?:\\?["']\]?)?[ \t]{0,8}[:=][ \t]{0,8}+(?:\\?["'])?""",
        hints=("authorization", "cookie"),
        locate=assignments.header_value,
    ),
    Rule("credential", assignments.PATTERN, hints=assignments.HINTS, locate=assignments.assigned_value),
    Rule(
        "credential",
        # Commands whose flag for a password does not say so.
        rf"\b(?:curl\b{_LATER}\s(?:-[a-zA-Z]{{0,3}}[uU] ?|--(?:proxy-)?user[ =])(?=[^\s:]{{0,128}}:)"
        rf"|(?:mysql|mariadb)[a-z]{{0,8}}(?= ){_LATER} -p|(?:sshpass|(?:docker|podman|az|oc) login){_LATER} -p ?"
        rf"|mongo[a-z]{{0,8}}(?= ){_LATER} -p |sqlcmd{_LATER} -P |pass(?:in|out)? pass:"
        rf"|redis-cli{_LATER} -a |(?i:identified by) (?=')){_ARGUMENT}",
        hints=(
            "curl",
            "mysql",
            "mariadb",
            "sshpass",
            " login",
            "mongo",
            "sqlcmd",
            "pass:",
            "redis-cli",
            "identified by",
        ),
        locate=_unless_a_template,
    ),
    Rule(
        "credential",
        r"""(?:auth ?= ?|BasicAuth|DigestAuth|\.login)\(["'][^"'\n]{0,128}["'], ?["'](?P<it>[^"'\n]{1,256})["']\)""",
        hints=("auth", ".login("),
        locate=_unless_a_template,
    ),
    Rule(
        "credential",
        # These words name a secret only in a URL, which HTTP errors quote. A short value is a label.
        r"[?&](?i:key|sig|appid|code)=(?P<it>[\w%+/=.~-]{12,})",
        hints=("key=", "sig=", "appid=", "code="),
    ),
    Rule(
        "email",
        rf"(?:(?<![{_SPACED}0-9_.%+-])[{_SPACED}0-9_.%+-]++|[\u4e00-\u9fff]{{1,3}})@{_DOMAIN}",
        identity=str.lower,
        hints=("@",),
        locate=_if_an_address,
    ),
    Rule(
        "email",
        # As it is written in a URL.
        rf"(?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]++%40{_DOMAIN}",
        identity=lambda text: text.lower().replace("%40", "@"),
        hints=("%40",),
    ),
    Rule(
        "card",
        rf"{_NUMBER_START}(?:(?:[3-6][0-9]|2[2-7])[0-9]{{13,14}}|[2-6][0-9]{{3}}(?:[ -][0-9]{{4}}){{3}}"
        rf"|3[0-9]{{3}}[ -][0-9]{{6}}[ -][0-9]{{4,5}}){_NUMBER_END}",
        identity=_card,
        locate=_unless_an_id,
        starts=NUMBER_STARTS,
    ),
    Rule(
        "national_id",
        # The United States, Taiwan, China and the United Kingdom.
        rf"{_NUMBER_START}(?:[0-9]{{3}}-[0-9]{{2}}-[0-9]{{4}}|[A-Z][12][0-9]{{8}}"
        r"|[1-8][0-9]{5}(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9]{4}[0-9Xx]"
        rf"|[A-Z]{{2}} ?[0-9]{{2}} ?[0-9]{{2}} ?[0-9]{{2}} ?[A-D]){_NUMBER_END}",
        identity=str.upper,
        starts=NUMBER_STARTS,
    ),
    Rule(
        "phone",
        rf"{_NUMBER_START}(?:\+[1-9](?:[ .-]?\(?[0-9]\)?){{8,14}}"
        rf"|(?:1[ .-])?\([0-9]{{2,4}}\) ?[0-9]{{3,4}}[ .-][0-9]{{4}}"
        r"|(?:1[.-])?[0-9]{3}[.-][0-9]{3,4}[.-][0-9]{4}|0[0-9]{1,4}[ -][0-9]{3,4}[ -][0-9]{3,4}|09[0-9]{8})"
        rf"{_NUMBER_END}",
        identity=_phone,
        starts=NUMBER_STARTS,
    ),
)

_SECRET_KEY_WORDS = frozenset(
    {
        "authorization", "cookie", "cookies", "password", "passwd", "pwd", "passphrase", "secret", "secrets",
        "credential", "credentials", "apikey", "bearer", "jwt", "cvv", "cvc",
    }
)  # fmt: skip
_SECRET_KEY_ENDINGS = ("apikeys", "token", "auth")
_TOKEN_COUNT_ENDINGS = ("firsttoken", "pertoken", "outputtoken", "inputtoken", "lasttoken")
_IDENTITY_KEY_ENDINGS = {
    "phone": ("phone", "phonenumber"),
    "card": ("cardnumber", "creditcard"),
    "national_id": ("nationalid", "passportnumber"),
}


def rule_for_key(key: str) -> str | None:
    """The rule that a key in structured data calls for: `secret`, an identity rule's name, or None."""
    words = words_of(key)
    joined = "".join(words)
    if _SECRET_KEY_WORDS.intersection(words) or secrecy(key) == "sure":
        return "secret"
    if joined.endswith(_SECRET_KEY_ENDINGS) and not joined.endswith(_TOKEN_COUNT_ENDINGS):
        return "secret"
    if "ssn" in words:
        return "national_id"
    return next((name for name, endings in _IDENTITY_KEY_ENDINGS.items() if joined.endswith(endings)), None)
