"""Finds values that text assigns to a secret's name, as in `DB_PASS=x`, and tells them from code and prose.

`token: str` and `password=args.password` hold no secret. A value is judged by a bounded stretch of text, and read to
its end only once it is to be replaced, so the time is linear.
"""

import re
from functools import cache

from spanbook.privacy import error_words
from spanbook.privacy.secret_names import FOREIGN_NAMES, secrecy

Place = tuple[int, int]


def _in_any_case(words: tuple[str, ...], then: str = "") -> str:
    """Build alternatives that ignore case, yet each begin with a literal, to which the engine can skip."""
    # The long s and the Kelvin sign, which `(?i)` also takes for these letters.
    rare = {"s": "\u017f", "k": "\u212a"}
    return "|".join(
        f"{first}(?i:{word[1:]}){then}"
        for word in words
        for first in dict.fromkeys(word[0] + word[0].upper() + rare.get(word[0], ""))
    )


_STEMS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "signature", "salt")
HINTS = (*_STEMS, *FOREIGN_NAMES)
_QUOTE = r"""\\{0,3}["'`]"""
# The end of a name, and whatever joins it to a value. The lookahead leaves that text for the next match.
PATTERN = (
    rf"(?:{_in_any_case(_STEMS, '[A-Za-z0-9_-]{0,40}+')}|{_in_any_case(FOREIGN_NAMES)})"
    rf"(?=(?:{_QUOTE}\]?|\*\*)?(?:"
    # Kubernetes' `name:` and `value:`, and the like in XML and JSON.
    rf"(?P<pair>,?(?:\s|\\n){{1,40}}+(?:{_QUOTE})?[Vv]alue(?:{_QUOTE})? ?[:=])"
    r"|(?P<equals>(?:(?:: ?[&A-Za-z][\w.\[\]| ]{0,40}?| string) |[ \t]{0,24}+)(?:[:?]|\|\|)?=>?(?![=~]))"
    r"|(?P<colon>[ \t]{0,8}(?::(?!:|//)|\uff1a)(?:\*\*| [>|]-?(?:\r?\n|\\n))?)"
    r"|(?P<tag>>)|(?P<comma>[,(])"
    # A default, as in `env.API_KEY || "x"`, or a sentence.
    rf"|(?P<space>\)? (?:\|\||\?\?|or) (?={_QUOTE})"
    r"| (?:(?:(?:for|of|to) (?:[\w-]{1,20} ){1,3})?is:? )?|[是为為][:\uff1a]?)"
    r")[ \t]{0,24}+(?P<value>))"
)
_WINDOW = 200
_NAME_START = r"(?:(?i:api|access|secret|private|auth) )?[A-Za-z0-9_.-]*$"
_OPENER = rf"(?:(?:SecretStr|Secret|Field)\((?:default=)?)?[bru]?(?P<quote>{_QUOTE})(?:(?P=quote){{2}})?"
# A bare value ends at a space, a quote or the next field. Other marks may be a password's own.
_BARE_END = r"""[\s"'`\u3000-\uffef]|\\[nrt"']|</|[,;](?:[A-Za-z_][\w ]{0,30}=|$|[\s"'])"""
_QUERY_END = r"|&(?:amp;)?[\w.\[\]-]{1,40}="
_TEMPLATE = (
    r"\[(?:redacted:|…\]|cut\]|[a-z_]+:[0-9a-f]{4}:)|\$\{|\$\(|\{\{|#\{|<%"
    r"|(?:\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|[a-z]+[A-Z][a-z]+|\d)|\{[\w.!:\[\]()]*\}?"
    r"|<[A-Za-z_ -]*>?|\[[A-Za-z_ ]*\]?|%\(?\w*\)?[sdrv%]"
    r"|[*xX.…•_?-]+|(?i:your[\w -]*)|[\w-]{0,12}\.\.\.)(?:\\n)?$"
)
_KEYWORDS = (
    "none null nil undefined true false yes no str string bytes int bool boolean any object optional text varchar char"
    " await new not lambda self this function async typeof yield number"
)
_IDENTIFIER = r"[*&!]{0,2}_*[A-Za-z]+\d{0,3}(?:_+[A-Za-z]*\d{0,3})*"
_NAMES_A_SECRET = r"(?i)pass|pwd|secret|token|key|auth|cred"
_SCHEME = r"(?i)(?:basic|bearer|token|digest|negotiate|ntlm|api-?key|key|bot|oauth|aws4[\w-]*) "
_HEADER_VALUE = r"""[^\r\n"'`\\]*"""

_compiled = cache(re.compile)


@cache
def _common_words() -> frozenset[str]:
    return frozenset(
        f"{error_words.ORDINARY} {error_words.TECHNICAL} {error_words.ALSO_NAMES} option options flag flags".split()
    )


def looks_random(text: str) -> bool:
    """Whether some run of its letters and digits looks like no word."""
    for run in _compiled("[A-Za-z0-9]{6,}").findall(text[:_WINDOW]):
        pieces = _compiled("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+").findall(run)
        # Such as `Ed25519PrivateKey`.
        if len(pieces) > 1 and sum(len(piece) for piece in pieces if piece.istitle() and len(piece) > 2) * 2 > len(run):
            continue
        has_few_vowels = len(_compiled("(?i)[aeiou]").findall(run)) * 10 < 3 * len(run)
        if len(run) >= 20 and (has_few_vowels or not run.isalpha()):
            return True
        if (len(pieces) >= 3 and len(run) < 3.5 * len(pieces)) or _compiled(r"\d{5}").search(run):
            return True
    return False


def is_random_secret(name: str, value: str) -> bool:
    """Whether a value looks like a secret, under a name such as `key` or `token` that mostly holds none."""
    if secrecy(name) is None or not _compiled(r"[\w+/=.~:|%!@#$^&*-]+", re.ASCII).fullmatch(value):
        return False
    if name.lower().endswith("token") or (name.isupper() and "_" in name):
        has_digit = _compiled(r"(?i)[a-z]\d|\d[a-z]").search(value) is not None
        return len(value) >= 6 and (looks_random(value) or (has_digit and value.isalnum()))
    is_path = _compiled(r"\.[a-z]{2,7}$|^[a-z]+[/:]").search(value) is not None
    return len(value) >= 16 and looks_random(value) and not is_path


def is_template(value: str) -> bool:
    """Whether it only stands for a value, as `${PASSWORD}`, `<your key>` and a marker do."""
    return not value.strip() or _compiled(_TEMPLATE).match(value[:_WINDOW]) is not None


def assigned_value(match: re.Match[str]) -> Place | None:
    """The place of the value after a match of `PATTERN`, if it is a secret. The "joint" joins the name to it."""
    text, start = match.string, match.start("value")
    line = text[max(0, match.start() - _WINDOW) : match.start()].rpartition("\n")[2]
    name = _compiled(_NAME_START).search(line[-48:])[0] + match[0]  # type: ignore[index]
    before = (line + match[0]).removesuffix(name)
    joint = next(each for each in ("pair", "equals", "colon", "tag", "comma", "space") if match[each] is not None)
    if name.startswith("-") and joint == "space":
        joint = "flag"
    if secrecy(name) is None or not _is_joined(joint, name, before):
        return None
    if opener := _compiled(_OPENER).match(text, start):
        return _quoted(name, joint, before, opener)
    ends = _compiled(_BARE_END + (_QUERY_END if before.endswith(("?", "&", "&amp;")) else ""))
    window = text[start : start + _WINDOW]
    value = ends.split(window, 1)[0]
    is_tight = joint == "equals" and match["equals"] == "=" and match.end("equals") == start
    after = window[len(value) :]
    if joint == "comma" or not _is_bare_secret(name, "tight" if is_tight else joint, before, value, after):
        return None
    end = found.start() if (found := ends.search(text, start)) else len(text)
    # A bracket that was opened before the name closes after the value.
    is_closing = text[end - 1] in ")]}" and "([{"[")]}".index(text[end - 1])] in before
    return start, (end - 1 if is_closing else end)


def _is_joined(joint: str, name: str, before: str) -> bool:
    """Whether the text before a name shows that the joint after it really assigns a value."""
    if joint == "pair":
        return _compiled(r"""(?i)(?:name|key)\\?["']? ?[:=] ?\\?["']?$""").search(before[-16:]) is not None
    if joint == "tag":
        return before.endswith("<") and not before.endswith(("?P<", "?<"))
    if joint == "comma":
        return before.endswith(('("', "('")) or name.rpartition(".")[2].startswith(("set", "with"))
    if joint == "space":
        return secrecy(name) == "sure" or name.lower() == "token"
    return not name.lstrip("-").startswith("no-")


def _quoted(name: str, joint: str, before: str, opener: re.Match[str]) -> Place | None:
    """The place of a quoted value, if it is a secret."""
    text, start, quote = opener.string, opener.end(), opener["quote"]
    ends = _compiled(rf"(?<!\\){re.escape(quote)}|[\r\n]")
    value = ends.split(text[start : start + _WINDOW], 1)[0]
    if is_template(value) or (len(value) < 3 and not value.isalnum()):
        return None
    # As in `input("Password: ")`, where the quote ends the string that the name is in.
    if value[0] in " ),;]}+%.\\" and (before.count(quote) % 2 or not before.strip()):
        return None
    if secrecy(name) == "maybe":
        is_secret = is_random_secret(name, value)
    elif joint == "comma" or (joint == "space" and not name.isupper() and "=" not in before):
        is_secret = _is_unlike_a_word(value)
    else:
        # `API_KEY = "api_key"` names a secret, and a sentence about one describes it.
        is_secret = not (_compiled(r"[A-Za-z_ .,'-]+").fullmatch(value) and _is_about_a_secret(value))
    if not is_secret:
        return None
    return start, found.start() if (found := ends.search(text, start)) else len(text)


def _is_about_a_secret(value: str) -> bool:
    is_sentence = value.count(" ") >= 2 and _compiled(_NAMES_A_SECRET).search(value) is not None
    is_name = _compiled(r"(?i)(?:[a-z]+[_-])*(?:api[_-]?key|access_token)|(?-i:[A-Z]+(?:_[A-Z]+)+)").fullmatch(value)
    return is_sentence or is_name is not None


def _is_unlike_a_word(value: str) -> bool:
    has_both = _compiled(r"[A-Za-z][!@#$%^&*_-]?\d|\d[A-Za-z]|[a-z][!@#$%^&*][a-z]|^\d+$").search(value) is not None
    is_term = _compiled(r"(?i)(?:base|utf|sha|md|aes|pkcs|rfc|oauth|x)[#-]?\d+\b").match(value) is not None
    return len(value) >= 6 and " " not in value and not is_term and (has_both or looks_random(value))


def _is_bare_secret(name: str, joint: str, before: str, value: str, after: str) -> bool:
    """Whether an unquoted value is a secret. The joint `tight` is `=` without spaces, as in a shell, URL or call."""
    word = value.rstrip(")]}:.,;") or value
    if len(word) < 3 or is_template(value) or is_template(word) or word.lower() in _KEYWORDS.split():
        return False
    if word.startswith(("--", "//", "http://", "https://")) or (word.startswith("0x") and len(word) <= 18):
        return False
    if not word[0].isascii() or _is_expression(value, joint):
        return False
    if word.startswith(("/", "~/", "./")) and not looks_random(word):
        return False
    if secrecy(name) == "maybe":
        return is_random_secret(name, word)
    if joint == "space":
        return _is_unlike_a_word(word)
    if not _compiled(r"[*&!]{0,2}[A-Za-z_]+(?:-[a-z]+)?").fullmatch(word) or looks_random(word):
        return True
    return _is_a_secret_word(name, joint, before, word, value[len(word) :] + after)


def _is_expression(value: str, joint: str) -> bool:
    """Whether a value is code: a call, an index, an attribute or a collection."""
    if value[0] in "([{" and (joint != "tight" or not _is_unlike_a_word(value)):
        return True
    path = _compiled(rf"(?:\$?{_IDENTIFIER})((?:(?:\??\.|->|::){_IDENTIFIER})*)").match(value[:80])
    if path is None or (looks_random(path[0]) and not path[0].islower()):
        return False
    rest = value[path.end() :]
    if rest.startswith(("(", "[", "<")):
        return joint != "tight" or _compiled(r".(?:[A-Za-z_.]*|\d+)(?:[)\](,=]|$)").match(rest) is not None
    return bool(path[1]) and not rest.strip(")]}:.,;!") and not path[0][-1].isdigit()


def _is_a_secret_word(name: str, joint: str, before: str, word: str, after: str) -> bool:
    """Whether a plain word is a weak password, rather than a variable, a type or the start of a sentence."""
    is_common = word.lower() in _common_words() and word.lower() != "password"
    if joint == "flag":
        return not (is_common or word.isupper())
    if joint in ("pair", "tag") or (joint == "tight" and name.isupper() and not after.startswith((",", ")"))):
        return True
    is_in_call = before.count("(") > before.count(")") or (not before.strip() and after.startswith((",", ")")))
    if is_common or is_in_call or word.lower().strip("_*&") in name.lower():
        return False
    is_variable = "_" in word or (_compiled(_NAMES_A_SECRET).search(word) is not None and word != "secret")
    if joint == "equals":
        # A line of an INI file has nothing else on it.
        return not (is_variable or before or name.startswith(("self.", "this.")) or after[:1] not in "\r\n")
    if joint == "colon":
        is_type = word[0].isupper() and (after.startswith((";", " |", " =")) or word.endswith(("Str", "Type", "Key")))
        is_sentence = _compiled(r"(?: [A-Za-z']+){2}").match(after) is not None and word.istitle()
        return not (is_type or is_sentence or before.endswith(":param ") or (is_variable and after.startswith(",")))
    return not (is_variable and after.startswith((",", ")")))


def header_value(match: re.Match[str]) -> Place | None:
    """What follows `Authorization:` or `Cookie:`, if it is a credential and not code or prose about one."""
    text, start = match.string, match.end()
    shown = _compiled(_HEADER_VALUE).match(text, start, start + _WINDOW)[0]  # type: ignore[index]
    scheme = _compiled(_SCHEME).match(shown)
    value = shown[scheme.end() if scheme else 0 :].partition(" ")[0]
    field = _compiled(r"[\w.-]+=(?=[^=]|$)").match(value)
    if field is not None:
        is_secret = not is_template(value[field.end() :].rstrip(";,")) or (scheme is not None and field[0] == value)
    elif is_template(value) or _is_expression(value, "colon"):
        is_secret = False
    else:
        is_secret = _is_unlike_a_word(value) or (scheme is not None and value == shown[scheme.end() :])
    return (start, _compiled(_HEADER_VALUE).match(text, start).end()) if is_secret else None  # type: ignore[union-attr]
