"""Joins spans of one call that neither nest nor share an id, by their times."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable

from msgspec import Struct

from spanbook.analysis.call_spans import Group, has_failed, provider_id, source_of, tool_name
from spanbook.analysis.outcome import CLOCK_TOLERANCE_NS
from spanbook.analysis.tree import NO_PARENT, Tree
from spanbook.model import attrs
from spanbook.model.records import END_OF_TIME_NS, Span
from spanbook.pricing.usage import Usage

# How many calls in progress a span is compared with. It bounds the search among parallel calls.
_IN_PROGRESS = 512
# Of the shorter of two spans, the part that lies within the other if they are copies.
_SHARED_TIME = 0.9


class _CallView(Struct, gc=False):
    """What the spans of a group say about their call."""

    group: Group
    number: int
    kind: str
    start_ns: int
    end_ns: int
    sources: frozenset[object]
    name: str
    identifier: str | None
    arguments: str | None
    prompt: int | None
    failed: bool


def join_stream_ends(tree: Tree, usages: dict[int, Usage], groups: list[Group]) -> list[Group]:
    """Join a streamed call's request to its usage, which some sources write as another span at the stream's end."""
    spans = tree.spans
    waiting: dict[tuple[str, int], list[tuple[Span, Group]]] = defaultdict(list)
    absorbed: set[int] = set()
    members = [(spans[number].start_ns, number, group) for group in groups for number in group[-1]]
    for _, number, group in sorted(members, key=lambda member: member[:2]):
        span = spans[number]
        if span.kind != "llm":
            continue
        requests = waiting[span.scope, tree.parents[number]]
        if attrs.END_ONLY not in span.attributes:
            if number not in usages and not has_failed(span):
                requests.append((span, group))
        elif requests:
            prompt = span.attributes.get(attrs.INPUT_MESSAGES)
            position = max(
                range(max(0, len(requests) - _IN_PROGRESS), len(requests)),
                key=lambda at: (
                    requests[at][1] is group,
                    requests[at][0].attributes.get(attrs.INPUT_MESSAGES) == prompt,
                    at,
                ),
            )
            _, asked = requests.pop(position)
            if asked is not group and not absorbed & {id(asked), id(group)}:
                asked[-1] += group[-1]
                absorbed.add(id(group))
    return [group for group in groups if id(group) not in absorbed]


def join_simultaneous(tree: Tree, usages: dict[int, Usage], groups: list[Group]) -> list[Group]:
    """Join calls that two sources saw at the same time. One source never describes a call twice."""
    calls = sorted((_view(tree, usages, group) for group in groups), key=lambda each: (each.start_ns, each.number))
    # Those that agree on the size of the prompt choose first.
    calls = _sweep(tree, calls, lambda each: each.prompt)
    calls = _sweep(tree, calls, lambda each: each.kind == "llm" or each.name)
    return [each.group for each in calls]


def _sweep(tree: Tree, calls: list[_CallView], key: Callable[[_CallView], object]) -> list[_CallView]:
    """Join each call to a copy with the same key that is in progress as it starts, and return the others."""
    kept = []
    # By key, and then by the sources that have seen them, so that a wide fan-out from one source hides nothing.
    in_progress: dict[object, dict[frozenset[object], list[_CallView]]] = defaultdict(lambda: defaultdict(list))
    for seen in calls:
        if (wanted := key(seen)) is None:
            kept.append(seen)
            continue
        waiting = in_progress[wanted]
        matches = []
        for sources, others in waiting.items():
            if sources.isdisjoint(seen.sources):
                others[-_IN_PROGRESS:] = [
                    each for each in others[-_IN_PROGRESS:] if each.end_ns + CLOCK_TOLERANCE_NS >= seen.start_ns
                ]
                latest = range(max(0, len(others) - _IN_PROGRESS), len(others))
                matches += [(others, at) for at in latest if _may_be_one(tree, others[at], seen)]
        if matches:
            others, at = max(matches, key=lambda match: _likeness(match[0][match[1]], seen))
            seen = _merged(others.pop(at), seen)
        else:
            kept.append(seen)
        waiting[seen.sources].append(seen)
    return kept


def _merged(first: _CallView, second: _CallView) -> _CallView:
    first.sources |= second.sources
    first.identifier, first.prompt = first.identifier or second.identifier, first.prompt or second.prompt
    shorter, longer = sorted((second.group, first.group), key=len)
    first.group = [*longer[:-1], longer[-1] + shorter[-1]]
    return first


def join_inferred(tree: Tree, groups: list[Group], inferred: list[int]) -> list[Group]:
    """Join each inferred tool span, which lasts from one model call to the next, to the tool that ran in that time."""
    spans = tree.spans
    ran = [_view(tree, {}, group) for group in groups if spans[group[0][0]].kind == "tool"]
    # The briefest choose first, since the span of a sub-agent's tool holds all the tools that it ran.
    left = sorted((_view(tree, {}, [[number]]) for number in inferred), key=lambda each: each.end_ns - each.start_ns)
    left, ran = _pair(left, ran, lambda each: each.identifier, began_early=True)
    left, ran = _pair(left, ran, lambda each: each.arguments and (each.name, each.arguments))
    left, ran = _pair(left, ran, lambda each: (each.name, each.failed))
    left, ran = _pair(left, ran, lambda each: each.name)
    # Frameworks rename tools.
    unnamed = [each for each in ran if each.identifier is None and not _is_in_tool(tree, each.number)]
    left, _ = _pair(left, unnamed, lambda _: True)
    tree.superseded = set(inferred) - {each.number for each in left}
    return groups + [each.group for each in left]


def _pair(
    inferred: list[_CallView], ran: list[_CallView], key: Callable[[_CallView], object], began_early: bool = False
) -> tuple[list[_CallView], list[_CallView]]:
    """Join those with equal keys one to one, and return the rest of each."""
    by_key: dict[object, list[_CallView]] = defaultdict(list)
    for each in sorted(ran, key=lambda each: (each.start_ns, each.number)):
        by_key[key(each)].append(each)
    left = []
    for each in inferred:
        tools = by_key.get(wanted, []) if (wanted := key(each)) is not None else []
        position = bisect_left(tools, each.start_ns - CLOCK_TOLERANCE_NS, key=lambda tool: tool.start_ns)
        if position == len(tools) or tools[position].start_ns > each.end_ns:
            # A tool can start while the response that asks for it is still streaming.
            position = position - 1 if began_early else -1
        if position < 0:
            left.append(each)
        else:
            tools.pop(position).group[-1].append(each.number)
    return left, [tool for tools in by_key.values() for tool in tools]


def _view(tree: Tree, usages: dict[int, Usage], group: Group) -> _CallView:
    numbers = sorted(group[-1])
    copies = [tree.spans[number] for number in numbers]
    first = copies[0]

    def stated(*names: str) -> str | None:
        return next((str(each.attributes[name]) for name in names for each in copies if name in each.attributes), None)

    return _CallView(
        group,
        numbers[0],
        first.kind,
        min(tree.spans[number].start_ns for number in group[0]),
        max(END_OF_TIME_NS if each.end_ns is None else each.end_ns for each in copies),
        frozenset(map(source_of, copies)),
        stated(attrs.REQUEST_MODEL, attrs.RESPONSE_MODEL) or "" if first.kind == "llm" else tool_name(first),
        next(filter(None, map(provider_id, copies)), None),
        stated(attrs.TOOL_ARGUMENTS),
        next((usages[number].prompt for number in numbers if number in usages), None),
        any(map(has_failed, copies)),
    )


def _may_be_one(tree: Tree, first: _CallView, second: _CallView) -> bool:
    if first.kind != second.kind:
        return False
    if first.identifier and second.identifier and first.identifier != second.identifier:
        return False
    # What nesting says has been decided already.
    if tree.is_within(second.number, first.number):
        return False
    shared = min(first.end_ns, second.end_ns) - max(first.start_ns, second.start_ns)
    if first.prompt and second.prompt:
        return first.prompt == second.prompt and shared > 0
    # A request names a model, and its response the dated version.
    named_alike = (
        first.name in second.name or second.name in first.name if first.kind == "llm" else first.name == second.name
    )
    shorter = min(first.end_ns - first.start_ns, second.end_ns - second.start_ns)
    return named_alike and shared + CLOCK_TOLERANCE_NS >= shorter * _SHARED_TIME


def _likeness(first: _CallView, second: _CallView) -> tuple[bool, bool, int]:
    same_arguments = first.arguments is not None and first.arguments == second.arguments
    return same_arguments, first.failed == second.failed, -abs(first.end_ns - second.end_ns)


def _is_in_tool(tree: Tree, number: int) -> bool:
    parent = tree.parents[number]
    return parent != NO_PARENT and tree.spans[parent].kind == "tool"
