"""An error's own words, without the values that it repeats.

A value is known in two ways: by how it is set off from the words, and by being in what the failed work was given.
Both work on one line that is already scrubbed and cut, which bounds their time.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from spanbook.model import attrs
from spanbook.model.values import as_structure
from spanbook.privacy.plain import to_plain

LEFT_OUT = "[…]"

# Not results or answers, since a failed tool's result is often the error itself.
_INPUTS = (attrs.REQUEST, attrs.SYSTEM_INSTRUCTIONS, attrs.INPUT_MESSAGES, attrs.TOOL_ARGUMENTS, "input.value")
# The values under these keys are an API's vocabulary, which its errors need.
_VOCABULARY_KEYS = ("role", "type", "model", "tools", "tool_choice")
# Fewer words in a row are shared by chance.
_WORDS_IN_AN_ECHO = 4

_CLOSERS = {"'": "'", '"': '"', "`": "`", "“": "”", "\u2018": "\u2019", "«": "»", "「": "」", "{": "}"}
_VALUE_START = (
    r"(?P<opener>(?<![A-Za-z0-9])[bru]?['\"`]|[“\u2018«「{])"
    r"|(?P<query>(?<=[\w/])\?(?=[\w%.-]+=))"
    r"|(?i:(?<![a-z])(?:prompt|input|content|text|query|arg|argument|output|response|completion|answer|body|payload"
    r"|value|json|got|received|given)s?(?: was| is)? ?[:=] ?+)(?!\d{3}\b|line \d|\{)(?=.)"
)
# A quoted name is part of a program, where the words around it say so.
_NAME = r"[A-Za-z_][\w.:/\[\]-]{0,79}"
_HTTP_STATUS = r"(?<=error ')[45]\d\d [A-Za-z ]{1,32}'"
_BEFORE_NAME = (
    r"(?i)(?:(?:attribute|argument|parameter|param|field|property|module|module named|import name|class|type|function"
    r"|tool|model|role|header|column|table|value for|type for|host|KeyError)[:=]? ?)$"
)
_AFTER_NAME = r" (?:object|is not defined|is a required|is required|must|codec|operation)\b"
# Clients put a provider's whole reply in their message, and its other fields may hold the prompt or the answer.
_REPLY = (
    r"""(?:\{[^{}]{0,80}["']error["']: ?(?:\{[^{}]{0,160}?["']message["']: ?)?|(?<=body: )\{'message': )"""
    r"""(["'])(?P<message>(?:\\.|(?!\1).)*)"""
)
# Chinese and Japanese have no spaces, so each character counts as a word.
_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
# What stands in the line for something else, so that an echo breaks off there.
_BREAK = r"(\[(?:…|cut|[a-z_]+:[\w:]+)\]|\\[nrt])"


def inputs_of(attributes: Mapping[str, Any] | None) -> list[Any]:
    return [attributes[name] for name in _INPUTS if name in attributes] if attributes else []


def own_words(line: str, inputs: Iterable[Any] = ()) -> str:
    line = "".join(_without_values(line))
    if echoes := find_echoes(line, inputs):
        any_echo = "|".join(map(_as_words, sorted(echoes, key=len, reverse=True)))
        line = "".join(_without_values(re.sub(any_echo, LEFT_OUT, line)))
    return line


def find_echoes(line: str, inputs: Iterable[Any]) -> list[str]:
    """The passages of a line that are in the inputs: some words in a row, or the whole of a short value."""
    texts = {text.strip() for each in inputs for text in _texts(each if type(each) is str else to_plain(each))}
    if not texts or not line:
        return []
    echoes = [text for text in texts if len(text) > 1 and text in line and re.search(_as_words(text), line)]
    given = "\0".join(texts)
    for piece in re.split(_BREAK, line)[::2]:
        passages: list[tuple[int, int]] = []
        for start, end in _windows(piece, line):
            if piece[start:end] in given:
                passages.append((passages.pop()[0] if passages and start < passages[-1][1] else start, end))
        echoes += [piece[start:end] for start, end in passages]
    return echoes


def _windows(piece: str, line: str) -> list[tuple[int, int]]:
    """The stretches of words to look for. Beside a break, where an echo may go on, two words are enough."""
    words = [word.span() for word in re.finditer(_WORD, piece)]
    windows = [(first[0], last[1]) for first, last in zip(words, words[_WORDS_IN_AN_ECHO - 1 :], strict=False)]
    if len(words) > 1 and not line.startswith(piece):
        windows.insert(0, (words[0][0], words[1][1]))
    if len(words) > 1 and not line.endswith(piece):
        windows.append((words[-2][0], words[-1][1]))
    return windows


def _as_words(text: str) -> str:
    return rf"(?<![A-Za-z0-9_]){re.escape(text)}(?![A-Za-z0-9_])"


def _texts(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = as_structure(waiting.pop())
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            waiting += [item for key, item in value.items() if key not in _VOCABULARY_KEYS]
        elif isinstance(value, list):
            waiting += value


def _without_values(line: str) -> Iterator[str]:
    position = 0
    while start := re.compile(_VALUE_START).search(line, position):
        if reply := re.compile(_REPLY).match(line, start.start()):
            # With its label, which would have the message left out as a value.
            before = re.sub(r"(?i)(?:body|response): ?$", "", line[: start.start()])
            line = before + re.sub(r"\\(['\"])", r"\1", reply["message"])
            continue
        if start["opener"] is None:
            yield line[position : start.end()] + LEFT_OUT
            if start["query"] is None:
                return
            position = start.end() + len(re.split(r"\s", line[start.end() :], maxsplit=1)[0])
            continue
        closer = _CLOSERS[start["opener"][-1]]
        name = re.compile(_NAME + re.escape(closer)).match(line, start.end())
        if not (name and _is_of_a_program(line[: start.start()], line[name.end() :])):
            name = re.compile(_HTTP_STATUS).match(line, start.end())
        if name:
            yield line[position : name.end()]
            position = name.end()
            continue
        yield line[position : start.start()] + LEFT_OUT
        # A value can hold its own closing mark, so it is taken to reach the last one.
        closed = [*re.compile(f"{re.escape(closer)}(?![A-Za-z0-9])").finditer(line, start.end())]
        position = closed[-1].end() if closed and not line.endswith("[cut]") else len(line)
    yield line[position:]


def _is_of_a_program(before: str, after: str) -> bool:
    # A name alone is a KeyError's.
    return not (before or after) or bool(re.search(_BEFORE_NAME, before) or re.match(_AFTER_NAME, after))
