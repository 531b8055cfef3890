"""Align two runs by path, never by id, and say what changed."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct, structs

from spanbook.analysis.alignment import Alignment, Branch, Siblings, align
from spanbook.analysis.call_spans import has_failed
from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.integrity import find_problems
from spanbook.analysis.tool_outcomes import hides_outcome
from spanbook.analysis.tree import NO_PARENT
from spanbook.model import attrs
from spanbook.model.records import AGENT_KINDS, CALL_KINDS, END_OF_TIME_NS, MILLISECOND, Attributes, Span, elapsed_ns
from spanbook.model.values import as_list

# Attributes that are compared, by the word for them. Those of content hold fingerprints.
_LABELS = {"decision": attrs.DECISION, "verdict": attrs.VERDICT, "reason": attrs.REASON}
_INPUTS = {"arguments": attrs.TOOL_ARGUMENTS, "request": attrs.REQUEST}
_OUTPUTS = {"result": attrs.TOOL_RESULT, "answer": attrs.OUTPUT_MESSAGES}
_PROMPT = {"system prompt": attrs.SYSTEM_INSTRUCTIONS, "tools": attrs.TOOL_DEFINITIONS}
_COUNTS = {"input tokens": attrs.INPUT_TOKENS, "output tokens": attrs.OUTPUT_TOKENS}
_COMPARED = _LABELS | _INPUTS | _OUTPUTS | _PROMPT | _COUNTS
_WORK, _CONTENT = (*_INPUTS, "decision"), (*_OUTPUTS, "status")
_FINGERPRINTED = frozenset({"prompt", *_INPUTS, *_OUTPUTS, *_PROMPT})
_KNOWN_AT_START = frozenset({"order", "name", "prompt", *_INPUTS, *_PROMPT})
# A step's number only says where it is, and one step more would renumber all the later ones.
_NUMBER = re.compile(r"[ _#:.-]\d+$")
# Deeper paths leave out their middle, so that their total size follows the number of spans.
_MAX_PATH_PARTS = 24
_NONE: Attributes = {}


class SpanChange(Struct):
    path: str
    field: str
    # None for content, of which only fingerprints are compared.
    before: Any
    after: Any
    # It fails the diff, as an added or removed span does.
    structural: bool = False


class Row(Struct):
    path: str
    name: str
    kind: str
    depth: int
    state: Literal["same", "changed", "added", "removed"]
    before_ms: float | None
    after_ms: float | None
    # The ids of the spans.
    before_span: str | None
    after_span: str | None
    changes: list[SpanChange]


class Node(Branch):
    __slots__ = ("batch", "children", "facts", "is_mistimed", "label", "span")

    def __init__(self, span: Span, facts: dict[str, Any]) -> None:
        super().__init__(key_of(span))
        # Its facts have what is compared, and the attributes would double the memory of a large diff.
        self.span = structs.replace(span, attributes=_NONE, events=())
        self.facts = facts
        self.children: list[Node] = []
        self.label = span.name
        # Tool calls that one answer of the model asked for have no order, even if they were too quick to overlap.
        self.batch: int | None = None
        self.is_mistimed = False


def key_of(span: Span) -> str:
    """Give the name by which a span is paired with another."""
    return span.name if span.kind in CALL_KINDS else _without_number(span.name)


@lru_cache(1024)
def _without_number(name: str) -> str:
    return _NUMBER.sub("", name)


def roots_of(run: CallTree) -> list[Node]:
    # A call's copies each know a part of it.
    combined = {call.number: call.attributes for call in run.calls}
    nodes = [Node(span, _facts(span, combined.get(n, span.attributes))) for n, span in enumerate(run.tree.spans)]
    roots: list[Node] = []
    echoes = run.echoes()
    for number, parent in enumerate(run.tree.parents):
        if number not in echoes:
            (roots if parent == NO_PARENT else nodes[parent].children).append(nodes[number])
        if parent == NO_PARENT:
            scenario = run.tree.spans[number].attributes.get(attrs.SCENARIO)
            nodes[number].key = (nodes[number].key, scenario and str(scenario))
    nodes[run.tree.index[run.outcome.head.span_id]].facts["stop reason"] = run.outcome.stop_reason
    for problem in find_problems(run.tree, run.outcome):
        if problem.offset_ms is not None and problem.span is not None:
            nodes[run.tree.index[problem.span]].is_mistimed = True
    batch, asked = 0, 0
    for call in run.calls:
        if call.kind == "llm":
            batch, asked = call.number, len(as_list(call.attributes.get(attrs.TOOL_REQUESTS)))
        elif asked > 1:
            nodes[call.number].batch = batch
    for node in reversed(nodes):
        _summarise_branch(node)
    return roots


def _summarise_branch(node: Node) -> None:
    """Set a node's size and hashes from those of its children, and label these."""
    node.shape = hash(node.key)
    node.work = hash((node.key, *map(node.facts.get, _WORK)))
    node.content = hash((node.work, *map(node.facts.get, _CONTENT)))
    if below := node.children:
        _label_siblings(below)
        node.size += sum([child.size for child in below])
        node.shape = hash((node.shape, *sorted([child.shape for child in below])))
        node.work = hash((node.work, *sorted([child.work for child in below])))
        node.content = hash((node.content, *sorted([child.content for child in below])))


def diff(before: list[Node], after: list[Node]) -> list[Row]:
    """Merge two runs into one tree of rows, depth first, each with its changes."""
    heads = [[node for node in side if node.span.kind in AGENT_KINDS] for side in (before, after)]
    if all(len(each) == 1 for each in heads):
        # The user named these two, so they are compared even if the program was renamed.
        heads[1][0].key = heads[0][0].key
    _label_siblings(before)
    _label_siblings(after)
    rows = []
    pending: list[tuple[Node | None, Node | None, tuple[str, ...], int, list[SpanChange]]] = [
        (old, new, (), 0, []) for old, new in reversed(_merged(before, after, _align(before, after).pairs))
    ]
    while pending:
        old, new, above, depth, changes = pending.pop()
        node = new or old
        assert node is not None
        parts = (*above, node.label) if len(above) < _MAX_PATH_PARTS else (above[0], "…", *above[3:], node.label)
        path = "/".join(parts)
        changes += _changes(old, new) if old and new else ()
        for change in changes:
            change.path = path
        state: Any = "added" if old is None else "removed" if new is None else "changed" if changes else "same"
        sides = _duration(old), _duration(new), old.span.span_id if old else None, new.span.span_id if new else None
        rows.append(Row(path, node.span.name, node.span.kind, depth, state, *sides, changes))
        olds, news = old.children if old else [], new.children if new else []
        if not (olds or news):
            continue
        alignment = _align(olds, news)
        moves = dict(_moves(olds, news, alignment))
        below = reversed(_merged(olds, news, alignment.pairs))
        pending += [(a, b, parts, depth + 1, [moves[b]] if b in moves else []) for a, b in below]
    return rows


def differences_in_time(rows: list[Row]) -> Iterator[tuple[Row, SpanChange | None]]:
    """Each added or removed span and each change, in time order. A span's outcome follows all that is inside it."""
    unfinished: list[Row] = []
    for row in (*rows, None):
        while unfinished and (row is None or unfinished[-1].depth >= row.depth):
            ended = unfinished.pop()
            yield from ((ended, change) for change in ended.changes if change.field not in _KNOWN_AT_START)
        if row is not None:
            if row.state in ("added", "removed"):
                yield row, None
            yield from ((row, change) for change in row.changes if change.field in _KNOWN_AT_START)
            unfinished.append(row)


def _facts(span: Span, known: Attributes) -> dict[str, Any]:
    facts: dict[str, Any] = {word: str(known[name]) for word, name in _COMPARED.items() if name in known}
    if (prompt := known.get(attrs.PROMPT_PREFIX) or known.get(attrs.INPUT_MESSAGES)) is not None:
        facts["prompt"] = str(prompt)
    ended = "failed" if has_failed(span) else "unknown" if hides_outcome(known) else "ok"
    facts["status"] = "unended" if span.end_ns is None else ended
    facts["retries"] = sum(event.name == attrs.RETRY_EVENT for event in span.events) if span.events else 0
    return facts


def _label_siblings(siblings: list[Node]) -> None:
    seen: dict[str, int] = {}
    for node in siblings:
        name = node.span.name
        seen[name] = count = seen.get(name, 0) + 1
        node.label = name if count == 1 else f"{name}[{count}]"


def _align(olds: list[Node], news: list[Node]) -> Alignment:
    if not olds or not news:
        return Alignment({})
    if len(olds) == len(news) == 1:
        return Alignment({0: 0} if olds[0].key == news[0].key else {})
    return align(*(Siblings(side, _periods(side), [node.children for node in side]) for side in (olds, news)))


def _periods(siblings: list[Node]) -> list[tuple[float, float]]:
    """The period in which each sibling ran. A batch shares one, and a span on another clock overlaps all the others."""
    batches: dict[int, tuple[int, int]] = {}
    for node in siblings:
        if node.batch is not None:
            start, end = batches.get(node.batch, (node.span.start_ns, 0))
            batches[node.batch] = start, max(end, _end(node))
    # Boyer and Moore's vote, since resources cannot be hashed.
    usual, lead = siblings[0], 0
    for node in siblings:
        usual = usual if lead else node
        lead += 1 if _share_a_clock(usual, node) else -1
    return [
        (-math.inf, math.inf)
        if node.is_mistimed or not _share_a_clock(usual, node)
        else (node.span.start_ns, _end(node))
        if node.batch is None
        else batches[node.batch]
        for node in siblings
    ]


def _share_a_clock(first: Node, second: Node) -> bool:
    return first.span.trace_id == second.span.trace_id and first.span.resource == second.span.resource


def _unordered(first: Node, second: Node) -> bool:
    if first.is_mistimed or second.is_mistimed or not _share_a_clock(first, second):
        return True
    return first.batch is not None and first.batch == second.batch


def _moves(olds: list[Node], news: list[Node], alignment: Alignment) -> Iterator[tuple[Node, SpanChange]]:
    """Find siblings that swapped places: one ended before the other began in both runs, but the other way round."""
    matched = [(olds[old], news[new]) for old, new in sorted(alignment.pairs.items())]
    out_of_order = {olds[old] for old in alignment.out_of_order}
    by_end = sorted(matched, key=lambda pair: -_end(pair[0]))
    latest: tuple[Node, Node] | None = None
    reported = set()
    for old, new in sorted(matched, key=lambda pair: pair[0].span.start_ns):
        while by_end and _end(by_end[-1][0]) <= old.span.start_ns:
            ended = by_end.pop()
            latest = ended if latest is None or ended[1].span.start_ns > latest[1].span.start_ns else latest
        if latest is None or _end(new) > latest[1].span.start_ns:
            continue
        if _unordered(latest[0], old) or _unordered(latest[1], new):
            continue
        if old in out_of_order:
            yield new, SpanChange("", "order", f"after {latest[0].label}", f"before {latest[1].label}", structural=True)
        elif latest not in reported and (latest[0] in out_of_order or latest[0].shape != old.shape):
            reported.add(latest)
            yield latest[1], SpanChange("", "order", f"before {old.label}", f"after {new.label}", structural=True)


def _merged(olds: list[Node], news: list[Node], pairs: dict[int, int]) -> list[tuple[Node | None, Node | None]]:
    """Pairs of old and new siblings in the new run's order, with each removed span after the one that it followed."""
    removed_after: dict[int, list[tuple[Node | None, Node | None]]] = {}
    follows = -1
    for position, old in enumerate(olds):
        follows = pairs.get(position, follows)
        if position not in pairs:
            removed_after.setdefault(follows, []).append((old, None))
    partners = {new: olds[old] for old, new in pairs.items()}
    merged = removed_after.get(-1, [])
    for position, new in enumerate(news):
        merged += [(partners.get(position), new), *removed_after.get(position, ())]
    return merged


def _changes(old: Node, new: Node) -> Iterator[SpanChange]:
    if _without_number(old.span.name) != _without_number(new.span.name):
        yield SpanChange("", "name", old.span.name, new.span.name)
    for field in old.facts | new.facts:
        before, after = old.facts.get(field), new.facts.get(field)
        if before == after:
            continue
        if field in _FINGERPRINTED:
            # What one source lacks, or what is under another key, is unknown.
            if before and after and before.rpartition(":")[0] == after.rpartition(":")[0]:
                yield SpanChange("", field, None, None)
        elif field not in _COUNTS:
            yield SpanChange("", field, before, after)
        elif before and after and before.isdecimal() and after.isdecimal():
            yield SpanChange("", field, int(before), int(after))


def _end(node: Node) -> int:
    """A span's end for ordering. One that took no time lasts a tick, so that it overlaps others of that instant."""
    span = node.span
    return (
        END_OF_TIME_NS
        if span.end_ns is None
        else max(span.end_ns, span.start_ns + 1, span.start_ns + span.resolution_ns)
    )


def _duration(node: Node | None) -> float | None:
    elapsed = None if node is None else elapsed_ns(node.span.start_ns, node.span.end_ns)
    return None if elapsed is None else elapsed / MILLISECOND
