"""Print reference.md from the command line's own parser. `make docs` runs this."""

import argparse
import sys
from collections.abc import Iterator

from spanbook.analysis.fields import LABELS, METRICS
from spanbook.features.shared.filters import LABEL_FILTERS
from spanbook.interfaces.cli.main import build_parser

_COMMON = ("json", "tz", "home", "workspace", "remote", "prices")
_FILTERS = (*LABEL_FILTERS, "where", "since", "until")


def page() -> Iterator[str]:
    commands = dict(sorted(_commands(build_parser())))
    # `runs` takes every shared option.
    shared = {action.dest: action for action in commands["runs"]._actions if action.dest in _COMMON + _FILTERS}
    yield "# Command reference"
    yield "Made from the parser by `make docs`. [Commands](commands.md) explains output, exit codes and settings."
    yield " · ".join(f"[{name}](#{name.replace(' ', '-')})" for name in commands)
    yield "## Common options"
    yield _table([shared[name] for name in _COMMON])
    yield "## Filters"
    yield "Each keeps only the runs with that value. `logs` and `usage` apply the times to logs and calls."
    yield _table([shared[name] for name in _FILTERS])
    yield "## Fields and metrics"
    yield f"`--where`, `--by` and `--sort` take a period, a kept attribute, or a field: `{'`, `'.join(LABELS)}`."
    rows = (f"| `{name}` | {metric.about} |" for name, metric in METRICS.items())
    yield "\n".join(["| `--sort` also takes | Of a run |", "|---|---|", *rows])
    for name, parser in commands.items():
        actions = [action for action in parser._actions if action.dest != "help" and action.help != argparse.SUPPRESS]
        borrowed = {
            each.dest: each for each in actions if each.dest in shared and _row(each) == _row(shared[each.dest])
        }
        own = [action for action in actions if action.dest not in borrowed]
        yield f"## {name}"
        yield parser.description and "\n".join(line.strip() for line in parser.description.splitlines())
        words = ["spanbook", name, "[OPTIONS]", *(_positional(each) for each in own if not each.option_strings)]
        yield f"`{parser.usage % {'prog': parser.prog} if parser.usage else ' '.join(words)}`"
        if own:
            yield _table(own)
        also = [
            f"{title}: {', '.join(f'`{borrowed[each].option_strings[0]}`' for each in names if each in borrowed)}."
            for title, names in (("Common options", _COMMON), ("Filters", _FILTERS))
            if borrowed.keys() & set(names) and (names is _COMMON or not borrowed.keys() >= set(names))
        ]
        yield " ".join(also + ["Every [filter](#filters)."] * (borrowed.keys() >= set(_FILTERS)))


def _commands(parser: argparse.ArgumentParser, name: str = "") -> Iterator[tuple[str, argparse.ArgumentParser]]:
    choosers = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not choosers:
        yield name, parser
    for chooser in choosers:
        for word, inner in chooser.choices.items():
            yield from _commands(inner, f"{name} {word}".strip())


def _table(actions: list[argparse.Action]) -> str:
    return "\n".join(["| Argument | Meaning |", "|---|---|", *map(_row, actions)])


def _row(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
    remarks = [
        action.help,
        action.choices and "one of " + ", ".join(f"`{choice}`" for choice in action.choices),
        isinstance(action, argparse._AppendAction) and "may be repeated",
    ]
    meaning = "; ".join(filter(None, remarks)).replace("%%", "%").replace("|", "\\|")
    return f"| `{' '.join(filter(None, (', '.join(action.option_strings), value)))}` | {meaning} |"


def _positional(action: argparse.Action) -> str:
    forms = {"?": "[{}]", "*": "[{}...]", "+": "{}..."}
    return forms.get(action.nargs, "{}").format(action.metavar or action.dest.upper())


if __name__ == "__main__":
    sys.stdout.buffer.write(("\n\n".join(filter(None, page())) + "\n").encode())
