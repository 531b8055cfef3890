"""Finds a run's model, tool and retrieval calls, each once however many spans describe it."""

from bisect import bisect_left

from msgspec import Struct, structs

from spanbook.analysis.call_errors import was_refused
from spanbook.analysis.call_spans import (
    Copies,
    Group,
    has_failed,
    is_cached,
    is_inferred,
    nearness,
    provider_id,
    reports_outcome,
)
from spanbook.analysis.detached_spend import DetachedSpend
from spanbook.analysis.duplicate_ids import best_usage, call_key, with_splits
from spanbook.analysis.grouping import group_calls
from spanbook.analysis.tree import NO_PARENT, Tree
from spanbook.model import attrs
from spanbook.model.records import AGENT_KINDS, CALL_KINDS, EARLIEST_TIME_NS, MILLISECOND, Attributes, Span
from spanbook.model.values import as_count, as_flag, as_number, as_text, is_long_id
from spanbook.pricing.charges import Charge, read_charge
from spanbook.pricing.pricer import Price
from spanbook.pricing.usage import Usage, add_known, read_usage

_OUTSIDE_THE_LOOP = frozenset({"run", "agent", "tool", "retrieval", "guard", "verifier", "hook"})
# It bounds the search among parallel calls.
_HANDOVERS_AT_ONCE = 512


class Attempt(Struct, gc=False):
    """One try at a call that failed: a span of its own, or a `retry` event."""

    span_id: str
    start_ns: int
    end_ns: int | None
    attributes: Attributes
    # The model that it asked for, if it is a model call's.
    model: str | None = None


class Call(Struct, gc=False):
    kind: str
    # The model, or the name of the tool.
    name: str
    # The outermost span of its last attempt, and that span's number in the tree.
    span: Span
    number: int
    start_ns: int
    # The merged attributes of all its spans. The span nearest the wire wins.
    attributes: Attributes
    # The number of the agent that made it. Sub-agents have conversations of their own.
    lane: int
    failed: bool
    attempts: int = 1
    retried: tuple[Attempt, ...] = ()
    # The numbers of its duplicate spans elsewhere in the tree that have no children. A view can leave them out.
    echoes: tuple[int, ...] = ()
    key: int | None = None
    # For a model call: what its attempts were billed on. The last is that of its last attempt.
    charges: tuple[Charge, ...] = ()
    # False for a copy of a call that another run owns.
    counted: bool = True
    price: Price | None = None

    @property
    def last_usage(self) -> Usage | None:
        return self.charges[-1].usage if self.charges else None

    @property
    def usage(self) -> Usage | None:
        return total_usage(self.charges)

    @property
    def wasted_tokens(self) -> int:
        """Tokens of attempts that were thrown away for another."""
        return sum(charge.usage.known_tokens for charge in self.charges[:-1] if charge.usage is not None)

    @property
    def is_expected_failure(self) -> bool:
        return self.failed and bool(as_flag(self.attributes.get(attrs.EXPECTED_FAILURE)))

    @property
    def is_billable(self) -> bool:
        """Whether it can have been billed. A request that the provider refused cannot, so it lacks no usage."""
        return self.last_usage is not None or not was_refused(self.attributes, self.span.message)

    @property
    def is_langchain_stream(self) -> bool:
        """Whether LangChain described it without a response id, so that the client's span of it may be elsewhere."""
        return self.key is None and attrs.BY_LANGCHAIN in self.attributes

    @property
    def nearness(self) -> int:
        return as_count(self.attributes[attrs.NEARNESS]) or 0 if attrs.NEARNESS in self.attributes else 0

    @property
    def error(self) -> str:
        """Why it failed, in a few words."""
        kind, message = as_text(self.attributes.get(attrs.ERROR_TYPE)), self.span.message
        return ": ".join(filter(None, (None if kind == "_OTHER" or (kind or "") in message else kind, message)))


class Mismatch(Struct, gc=False):
    """A span whose usage is neither a call's nor the total of the calls inside it."""

    span: Span
    reported: int
    counted: int


def total_usage(charges: tuple[Charge, ...]) -> Usage | None:
    total = None
    for charge in charges:
        if charge.usage is not None:
            total = charge.usage if total is None else total + charge.usage
    return total


def find_calls(tree: Tree) -> tuple[list[Call], list[Mismatch]]:
    spans = tree.spans
    usages = {number: usage for number, span in enumerate(spans) if (usage := read_usage(span.attributes))}
    lanes: list[int] = []
    for number, parent in enumerate(tree.parents):
        is_agent = spans[number].kind in AGENT_KINDS
        lanes.append(number if is_agent else NO_PARENT if parent == NO_PARENT else lanes[parent])
    groups = group_calls(tree, usages)
    calls = [_call(tree, usages, lanes, group) for group in groups]
    mismatches: list[Mismatch] = []
    described = {number for group in groups for copies in group for number in copies if spans[number].kind == "llm"}
    if totals := usages.keys() - described:
        for number in _check_totals(tree, usages, totals, calls, mismatches):
            calls.append(_call(tree, usages, lanes, [[number]], "llm"))
    calls.sort(key=lambda call: (call.start_ns, call.number))
    return _without_replaced(calls), mismatches


def _without_replaced(calls: list[Call]) -> list[Call]:
    """Leave out an instrumentor's span for a failed model, if the wire has it as an attempt before a fallback."""
    handovers = sorted(
        (attempt.end_ns or 0, place, attempt.model)
        for place, call in enumerate(calls)
        if call.retried and call.nearness == attrs.AT_THE_WIRE
        for attempt in call.retried
        if attrs.RETRY_FALLBACK in attempt.attributes and attempt.model
    )
    if not handovers:
        return calls
    kept = []
    for call in calls:
        span, taken = call.span, None
        if call.kind == "llm" and call.failed and call.usage is None and call.nearness < attrs.AT_THE_WIRE:
            during = range(bisect_left(handovers, (span.start_ns,)), bisect_left(handovers, ((span.end_ns or 0) + 1,)))
            taken = next((at for at in during[:_HANDOVERS_AT_ONCE] if handovers[at][2] == call.name), None)
        if taken is None:
            kept.append(call)
        else:
            rescuer = calls[handovers.pop(taken)[1]]
            rescuer.start_ns = rescuer.retried[0].start_ns = min(rescuer.start_ns, call.start_ns)
    return sorted(kept, key=lambda call: (call.start_ns, call.number))


def _call(tree: Tree, usages: dict[int, Usage], lanes: list[int], group: Group, kind: str = "") -> Call:
    spans = tree.spans
    number, span = _main_span(spans, group[-1])
    attributes, usage, failed = _combine(tree, usages, group[-1])
    kind = kind or span.kind
    call = Call(kind, span.name, span, number, span.start_ns, attributes, lanes[number], failed)
    if len(group[-1]) > 1:
        call.echoes = tuple(each for each in group[-1] if tree.is_leaf(each) and not tree.is_within(each, number))
    if len(group) > 1 or len(group[0]) > 1 or span.events or attrs.ATTEMPT in attributes:
        _add_retries(call, tree, usages, group)
    if kind == "llm":
        call.charges += (read_charge(call.attributes, usage),)
        call.name = (call.charges[-1].model or span.name).replace("\n", " ")  # a run lists its models one to a line
        if call.charges[-1].cached:
            return call  # without a key, since it must never be taken for the call that it repeats
    else:
        call.name = as_text(attributes.get(attrs.TOOL_NAME)) or span.name.removeprefix("execute_tool ")
        if is_cached(span):
            call.charges = (Charge(None, cached=True),)
    for copy in group[-1]:
        if identifier := provider_id(spans[copy]):
            # Without times, nothing tells a copy from another call that was given the same id.
            if span.start_ns >= EARLIEST_TIME_NS or (kind == "llm" and is_long_id(identifier)):
                call.key = call_key(kind, identifier, span.start_ns)
            break
    return call


def _main_span(spans: list[Span], copies: Copies) -> tuple[int, Span]:
    """The span that stands for an attempt: the outermost of those farthest from the wire that saw it begin."""
    if len(copies) == 1:
        return copies[0], spans[copies[0]]
    ends = [number for number in copies if attrs.END_ONLY in spans[number].attributes]
    number = min(copies, key=lambda n: (n in ends or is_inferred(spans[n]), nearness(spans[n]), n))
    span = spans[number]
    if ends and span.end_ns is not None:
        span = structs.replace(span, end_ns=max(span.end_ns, spans[ends[0]].end_ns or 0))
    return number, span


def _combine(tree: Tree, usages: dict[int, Usage], copies: Copies) -> tuple[Attributes, Usage | None, bool]:
    """The attributes, usage and failure of one attempt."""
    spans = tree.spans
    if len(copies) == 1:
        return spans[copies[0]].attributes, usages.get(copies[0]), has_failed(spans[copies[0]])
    copies.sort(key=lambda n: (-nearness(spans[n]), -tree.depths[n], n))
    attributes: Attributes = {}
    for number in reversed(copies):
        attributes |= spans[number].attributes
    if attrs.INFERRED in attributes and not all(is_inferred(spans[number]) for number in copies):
        del attributes[attrs.INFERRED]
    if attrs.FAILURE_INFERRED in attributes and (reporters := [n for n in copies if reports_outcome(spans[n])]):
        # What the program itself says of a tool outweighs the wording of its result.
        del attributes[attrs.FAILURE_INFERRED]
        return attributes, None, any(has_failed(spans[number]) for number in reporters)
    ranked = [usages.get(number) for number in copies]
    believed = copies[best_usage(ranked)]
    # A model that answered has not failed, whatever the framework made of the answer.
    answered = believed in usages and not has_failed(spans[believed])
    return (
        attributes,
        with_splits(usages[believed], ranked) if believed in usages else None,
        not answered and any(has_failed(spans[number]) for number in copies),
    )


def _add_retries(call: Call, tree: Tree, usages: dict[int, Usage], group: Group) -> None:
    retried = []
    for copies in group:
        _, span = _main_span(tree.spans, copies)
        # Copies may each report the same retries, so those of the best informed one count.
        events = max(
            ([event for event in tree.spans[number].events if event.name == attrs.RETRY_EVENT] for number in copies),
            key=len,
        )
        attributes, usage, _ = _combine(tree, usages, copies)
        began = span.start_ns
        model = {name: attributes.get(name) for name in (attrs.PROVIDER, attrs.REQUEST_MODEL, attrs.ROUTE)}
        for event in events:
            asked = as_text(event.attributes.get(attrs.REQUEST_MODEL) or model[attrs.REQUEST_MODEL])
            retried.append(Attempt(span.span_id, began, event.time_ns, event.attributes, asked))
            began = event.time_ns + int((as_number(event.attributes.get(attrs.RETRY_DELAY_MS)) or 0) * MILLISECOND)
            if spent := read_usage(event.attributes):
                call.charges += (read_charge(model | event.attributes, spent),)
            if attrs.RETRY_FALLBACK in event.attributes:
                model |= {attrs.REQUEST_MODEL: event.attributes[attrs.RETRY_FALLBACK], attrs.PROVIDER: None}
        if copies is not group[-1]:
            retried.append(Attempt(span.span_id, began, span.end_ns, attributes, as_text(model[attrs.REQUEST_MODEL])))
            if usage is not None:
                call.charges += (read_charge(attributes, usage),)
        elif model[attrs.REQUEST_MODEL] != attributes.get(attrs.REQUEST_MODEL):
            call.attributes = attributes | model
        call.start_ns = min(call.start_ns, span.start_ns)
    call.retried = tuple(retried)
    # An attempt that says it is the third proves two before it, even if their spans are missing.
    call.attempts = max(len(retried) + 1, min(as_count(call.attributes.get(attrs.ATTEMPT)) or 0, 10_000))


def _check_totals(
    tree: Tree, usages: dict[int, Usage], totals: set[int], calls: list[Call], mismatches: list[Mismatch]
) -> list[int]:
    """Compare spans that repeat a total with the calls inside them, and return those with no call inside.

    The latter, such as a remote agent, are the only record of their spend.
    """
    spans = tree.spans
    # Tokens of the calls inside each span: all of them, and those of its own loop. A total may leave out the others.
    inside: list[int | None] = [None] * len(spans)
    own = [0] * len(spans)
    unsure = [False] * len(spans)
    for call in calls:
        if call.kind == "llm":
            usage = call.usage
            inside[call.number] = tokens = usage.known_tokens if usage else 0
            own[call.number] = 0 if call.attributes.get(attrs.OPERATION) == "embeddings" else tokens
            unsure[call.number] = usage is None or not usage.is_whole
    alone = []
    lost = DetachedSpend(tree, {call.number for call in calls if call.kind == "llm"}, totals) if tree.orphans else None
    for number in reversed(range(len(spans))):
        span, counted = spans[number], inside[number]
        if number in totals:
            reported = usages[number].known_tokens
            # While a parent is missing, the calls that a total repeats may be hanging elsewhere.
            if counted is None and reported and _may_be_a_call(span) and not (lost and lost.may_lie_in(number)):
                alone.append(number)
                inside[number] = own[number] = reported
            elif counted is not None and not (
                unsure[number] or tree.orphans or own[number] <= (reported or counted) <= counted
            ):
                mismatches.append(Mismatch(span, reported, counted))
        if (parent := tree.parents[number]) != NO_PARENT and inside[number] is not None:
            inside[parent] = add_known(inside[parent], inside[number])
            own[parent] += 0 if span.kind in _OUTSIDE_THE_LOOP else own[number]
            unsure[parent] |= unsure[number]
    return alone


def _may_be_a_call(span: Span) -> bool:
    is_lookup = span.attributes.get(attrs.OPERATION) == "fetch_response" or "db.system.name" in span.attributes
    return span.kind not in CALL_KINDS and not is_lookup
