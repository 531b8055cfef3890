"""Reduce an error's line to what is known to be safe: types, codes, technical words and the raising code's literals.

The line is already scrubbed and cut, which bounds the time taken here.
"""

import errno
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

from msgspec import Struct

from spanbook.privacy import error_words

LEFT_OUT = "[…]"


class Source(Struct, frozen=True):
    """What is written in the code that raised an error."""

    # The text of the raising statement, in order, without its placeholders.
    literals: Sequence[str] = ()
    # The variables, attributes, modules and keyword arguments that the code names.
    names: frozenset[str] = frozenset()


_UNITS = r"(?:ms|s|secs?|(?:milli)?seconds?|minutes?|tokens?|bytes?|[KMG]i?B|characters?|chars|attempts?|retries|steps)"
_QUOTE = "['\"`]"
# Each is kept as it stands. A number is kept only here, since elsewhere it may be an id or an amount.
_CODES = (
    rf"'?\b(?!(?<=[a-z] )\d+ not found)[345]\d\d:? \(?(?i:{error_words.REASON_PHRASES})\b[')]?",
    r"(?i:\b(?:https?(?:/[\d.]{1,3})?(?: error)?|status(?:[ _]?code)?|(?:error|response)[ _]code)[ :=(]{1,3})"
    r"[1-5]\d\d\b(?![.,-]?\d)",
    r"(?i:\b(?:errno|winerror|sqlstate|error)[ :=(\[]{1,3})-?\d{1,5}(?=[)\]:]| \(| ?$)",
    r"(?i:\b(?:exit(?:ed)?(?: with)?(?: code| status)?|return ?code|signal)[ :=]{1,2})-?\d{1,3}\b(?![.,-]?\d)",
    r"(?i:\b(?:error|returned|responded|(?:failed|responded) with)[ :]{1,2}|^(?!40|500))(?:40[0134]|429|50[0234]|529)"
    r"(?=$|[:)]|[.,] | (?:from|for|on|after|not found|-|\{|\[…))",
    r"\b(?:got|received|with) (?:429|50[234]|529)(?=$| from)",
    r"\b(?:line \d{1,6},? col(?:umn)? \d{1,6}|(?:char|in position|at position) \d{1,7}|port=\d{2,5}|with base \d\d?)\b",
    rf"(?<![\w.,#$-])\d{{1,7}}(?:,\d{{3}})?(?:\.\d{{1,3}})? ?{_UNITS}(?![\w'-])",
    r"\b(?:timeout=\d{1,4}(?:\.\d{1,3})?|attempt \d\d?(?:(?:/| of )\d\d?)?|\d\d? (?:validation errors?|required))\b",
    r"\b(?:Too Many Requests|Not Found|Read timed out|Read timeout|(?:type|argument|error)\(s\))",
    r"\b(?:[Mm]ax(?:imum)? (?:retries|attempts|turns|steps|iterations|tokens)|[Rr]ecursion limit)\b"
    r"(?:(?::| of) \d{1,5}\b| \(\d{1,5}\))?",
    r"\bLimit:? \d{1,9}, (?:Used:? \d{1,9}, )?Requested:? \d{1,9}\b",
    r"(?<![\w./@-])(?:[a-z_]{1,30}\.){0,5}[A-Z][A-Za-z0-9]{0,60}(?:Error|Exception|Warning|Timeout|Interrupt)\b",
    r"\b(?:SIG(?:KILL|TERM|INT|SEGV|ABRT|HUP|PIPE|BUS|QUIT|ALRM|FPE|ILL)|ENOTFOUND|EAI_AGAIN|ORA-\d{5})\b",
    r"(?<![\w./@-])(?:gpt|claude|gemini|llama|mistral)(?:-(?:\d[\d.]{0,7}[bo]?|mini|nano|pro|flash|lite|turbo|opus"
    r"|sonnet|haiku|large|latest|preview)\b){1,6}(?![\w-])",
    # Python's own messages, where what is quoted is a name in the program.
    r"(?:^|(?<=Error: ))(?:'[\w.]{1,80}' object|module '[\w.]{1,80}'|type object '\w{1,80}')(?= (?:has|is|does|can))",
    r"\brequired positional arguments?: '\w{1,80}'|(?<![\w.])[\w.<>]{1,80}\(\)(?= (?:got|missing|takes|argument) )",
    r"'(?:str|int|float|bool|list|dict|tuple|set|bytes|NoneType|utf-8|ascii)'",
)
# Python's messages whose name can be data too, through `getattr`, `**`, `eval` or `import_module`.
_NAMED = (
    r"\b(?:has no attribute|No module named|cannot import name|unexpected keyword argument"
    r"|name(?= '\w{1,80}' is not defined)) '([\w.]{1,80})'(?: is not defined)?"
)
# A parameter's name or path, which is kept if it is made of known words.
_PARAMETER = (
    rf"(?:(?<=parameter )|(?<=parameter: )|(?<=property )|(?<=argument )|(?<=reading )|(?={_QUOTE}[a-z]+[_\[]))"
    rf"{_QUOTE}([a-z_.]{{1,40}}(?:\[\d{{1,3}}\][a-z_.]{{0,40}}){{0,3}}){_QUOTE}"
)
_CLOSERS = {"'": "'", '"': '"', "`": "`", "“": "”", "\u2018": "\u2019", "«": "»", "「": "」", "{": "}"}
# What is set off as a value goes whole, even if its words are known.
_VALUE_START = (
    r"(?P<opener>(?<![A-Za-z0-9])[bru]?['\"`]|[“\u2018«「{])"
    r"|(?i:(?<![a-z])(?:prompt|input|content|text|query|arg|argument|output|completion|answer|body|payload"
    r"|value|got|received|given)s?(?: was| is)? ?[:=] ?+)(?=.)"
)
# Clients put a provider's whole reply in their message, and its other fields may hold the prompt or the answer.
_REPLY = (
    r"""(?i:(?:body|response): ?)?(?:\{[^{}]{0,80}["']error["']: ?(?:\{[^{}]{0,160}?["']message["']: ?)?"""
    r"""|(?<=body: )\{'message': )(["'])(?P<message>(?:\\.|(?!\1).)*).*"""
)
# A marker, a URL, or anything up to a space or a mark. So a path, a host or a file's name is one unknown word.
_TOKEN = r"""\[(?:…|cut|[a-z_]+:[\w:]+)\]|\w+://\S*[^\s.,)]|(?:[^\s,;:()\[\]{}<>=|"'`!?.]|(?<=\w)['.](?=\w))+"""
_PART = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^A-Za-z_-]+"
_CLAUSE_END = r"[:;.!?](?: |$)"

_compiled = cache(re.compile)


@cache
def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


def safe_text(line: str, source: Source | None = None) -> str:
    """The line with `[…]` in place of each stretch that is not known to be safe."""
    line = _compiled(_REPLY).sub(lambda reply: re.sub(r"\\(['\"])", r"\1", reply["message"]), line)
    literal, code = _mask(line, _literals(line, source)), _mask(line, _codes(line, source))
    value = _mask(line, _values(line, code))
    unknown = _mask(line, _unknown_words(line, code, value, literal))
    kept = (bool(literal[at] or (not value[at] and (code[at] or not unknown[at]))) for at in range(len(line)))
    pieces = groupby(zip(kept, line, strict=True), lambda pair: pair[0])
    text = "".join("".join(char for _, char in piece) if is_kept else LEFT_OUT for is_kept, piece in pieces)
    return re.sub(r"\[…\](?:[ ,.:;'=!?]*\[…\])+", LEFT_OUT, text)


def _mask(line: str, places: Iterator[tuple[int, int]]) -> bytearray:
    """A byte for each character of the line: 1 inside one of the places, and 0 elsewhere."""
    mask = bytearray(len(line))
    for start, end in places:
        mask[start:end] = b"\1" * (end - start)
    return mask


def _literals(line: str, source: Source | None) -> Iterator[tuple[int, int]]:
    """The places of the raising statement's literals, in their order."""
    position = 0
    for literal in source.literals if source else ():
        start = line.find(literal, position)
        while start >= 0 and (_splits_a_word(line, start) or _splits_a_word(line, start + len(literal))):
            start = line.find(literal, start + 1)
        if start >= 0:
            position = start + len(literal)
            # The space beside a literal is kept with it, and so are the quotes around a literal key or argument.
            before, after = line[start - 1 : start], line[position : position + 1]
            if before == after == "'":
                yield start - 1, position + 1
            else:
                yield (start - 1 if before == " " else start), (position + 1 if after == " " else position)


def _splits_a_word(line: str, at: int) -> bool:
    pair = line[at - 1 : at + 1] if at else ""
    return len(pair) == 2 and pair.isascii() and pair.isalpha()


def _codes(line: str, source: Source | None) -> Iterator[tuple[int, int]]:
    """The places of status codes, units, types and names in the program, which are kept."""
    for pattern in _CODES:
        yield from (match.span() for match in _compiled(pattern).finditer(line))
    for match in _compiled(_NAMED).finditer(line):
        is_in_the_code = source is not None and source.names.issuperset(match[1].split("."))
        if is_in_the_code or all(_is_known(word) for word in re.findall(r"[^_.]+", match[1])):
            yield match.span()
    for match in _compiled(_PARAMETER).finditer(line):
        if all(_is_known(word) for word in re.findall("[a-z]+", match[1])):
            yield match.span()


def _values(line: str, code: bytearray) -> Iterator[tuple[int, int]]:
    """The places of what is quoted or introduced as a value, which is left out."""
    position = 0
    while start := _compiled(_VALUE_START).search(line, position):
        position = start.end()
        if start["opener"] is None:
            if not code[position]:
                yield position, len(line)
                return
        elif not code[position - 1]:
            # A value can hold its own closing mark, so it is taken to reach the last one.
            closer = re.escape(_CLOSERS[start["opener"][-1]])
            closed = [*_compiled(f"{closer}(?![A-Za-z0-9])").finditer(line, position)]
            position = closed[-1].end() if closed and not line.endswith("[cut]") else len(line)
            yield start.start(), position


def _unknown_words(line: str, code: bytearray, value: bytearray, literal: bytearray) -> Iterator[tuple[int, int]]:
    """The places of the words that are on no list, and of each phrase of listed words with nothing technical in it."""
    for clause in _clauses(line):
        is_personal = any(
            token[0].lower() in _words(error_words.PERSONAL) and not value[token.start()] for token in clause
        )
        judged: list[tuple[bool, bool, re.Match[str]]] = []
        previous, is_leading = "", True
        for token in clause:
            is_code = 0 not in code[token.start() : token.end()]
            is_known = is_code or ((is_leading or not is_personal) and _is_known(token[0], previous))
            previous, is_leading = token[0], is_leading and is_known
            # A literal is kept anyway, and must not vouch for the value beside it.
            is_known = is_known and not (value[token.start()] or literal[token.start()])
            judged.append((is_known, is_code or _is_technical(token[0]), token))
        for is_known, group in groupby(judged, lambda each: each[0]):
            phrase = list(group)
            if not (is_known and any(is_technical for _, is_technical, _ in phrase)):
                yield phrase[0][2].start(), phrase[-1][2].end()


def _clauses(line: str) -> Iterator[list[re.Match[str]]]:
    clause: list[re.Match[str]] = []
    for token in _compiled(_TOKEN).finditer(line):
        if clause and _compiled(_CLAUSE_END).search(line, clause[-1].end(), token.start()):
            yield clause
            clause = []
        clause.append(token)
    yield clause


def _is_known(word: str, previous: str = "") -> bool:
    """Whether a word may be kept. A compound such as `ReadTimeout` may if its parts may, and one is technical."""
    lowered = word.lower().removesuffix("'s")
    expects_a_name = previous.lower() in _words(error_words.BEFORE_A_NAME)
    if lowered in _words(error_words.ALSO_NAMES):
        return word == lowered and not (expects_a_name and (previous, word) not in (("to", "read"), ("for", "key")))
    if lowered in _words(error_words.TECHNICAL):
        return not (expects_a_name and word.istitle())
    if lowered in _words(error_words.ORDINARY) or word in ("-", "+", "*", "/"):
        # In the middle of a sentence, a capital begins a name.
        return not (word.istitle() and (expects_a_name or previous.islower()))
    parts = _compiled(_PART).findall(word)
    return _is_errno(word) or (len(parts) > 1 and _is_technical(word) and all(_is_known(p.lower()) for p in parts))


def _is_technical(word: str) -> bool:
    parts = [word, *_compiled(_PART).findall(word)]
    return _is_errno(word) or any(part.lower() in _words(error_words.TECHNICAL) for part in parts)


def _is_errno(word: str) -> bool:
    return word.startswith("E") and hasattr(errno, word)
