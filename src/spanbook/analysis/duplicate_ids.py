"""Decides whether spans with the same provider-given id are one call, within a run or across the store."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct, structs

from spanbook.model import attrs
from spanbook.model.hashing import hash64
from spanbook.model.records import END_OF_TIME_NS, MINUTE
from spanbook.model.values import is_long_id
from spanbook.pricing.usage import Usage

T = TypeVar("T")


class Claim(Struct, gc=False):
    """The id, times and usage that one span or stored row gives for a call."""

    key: int
    start_ns: int
    end_ns: int | None
    usage: Usage | None
    nearness: int = 0
    route: str | None = None
    # The instrumentation that made it, which is known only within a run.
    scope: str | None = None

    @property
    def is_unique(self) -> bool:
        """Whether the id alone can be trusted not to have been given to another call."""
        return self.key % 2 == 0

    @property
    def hop(self) -> str | None:
        """The host that the request was seen to go to, if it was seen. A call passes each hop once."""
        return self.route or "" if self.nearness in (attrs.AT_THE_WIRE, attrs.INFERRED_FROM_THE_WIRE) else None


def call_key(kind: str, identifier: str, start_ns: int) -> int:
    """The store-wide key of a response id or tool call id. Its lowest bit marks a short, reusable id."""
    if is_long_id(identifier):
        return hash64(f"{kind} {identifier}".encode()) & ~1
    return hash64(f"{kind} {identifier} {start_ns // MINUTE}".encode()) | 1


def same_calls(claims: Sequence[tuple[Claim, T]]) -> list[list[T]]:
    """Group the owners of claims on one key by the call that they describe.

    Copies overlap in time. With a unique id and the same counts they need not: that is a cached or replayed answer.
    What was seen on the wire is never that, and is a copy of another such sighting only across a gateway.
    """
    groups: list[list[T]] = []
    by_counts: dict[tuple[int | None, int | None], int] = {}
    passed: set[tuple[int, str]] = set()
    # The groups whose calls are still in progress: their number, end and claim.
    running: list[tuple[int, int, Claim]] = []
    for claim, owner in sorted(claims, key=lambda entry: entry[0].start_ns):
        counts, hop = _counts(claim), claim.hop
        running = [each for each in running[-16:] if each[1] > claim.start_ns]
        matches = (number for number, _, other in running if _may_be_one(claim, other) and (number, hop) not in passed)
        may_be_cached = claim.is_unique and counts[0] is not None and hop is None
        number = next(matches, by_counts.get(counts) if may_be_cached else None)
        if number is None:
            number = len(groups)
            groups.append([])
        groups[number].append(owner)
        by_counts.setdefault(counts, number)
        if hop is not None:
            passed.add((number, hop))
        running.append((number, max(claim.end_ns or END_OF_TIME_NS, claim.start_ns + 1), claim))
    return groups


def _counts(claim: Claim) -> tuple[int | None, int | None]:
    return (claim.usage.prompt, claim.usage.output) if claim.usage else (None, None)


def _may_be_one(claim: Claim, other: Claim) -> bool:
    """Whether two claims that overlap in time can be copies. Even a long id may be one that a relay always sends."""
    same_prompt, same_output = (
        ours is None or theirs is None or ours == theirs
        for ours, theirs in zip(_counts(claim), _counts(other), strict=True)
    )
    is_alike = claim.nearness == other.nearness and claim.scope == other.scope
    one_source = is_alike and claim.scope is not None
    if not claim.is_unique:
        return same_prompt and not (one_source and claim.hop is None)
    # Two sources may count one call differently, but one source does not.
    return not is_alike or same_prompt or (same_output and not one_source)


def best_usage(ranked: Sequence[Usage | None]) -> int:
    """The index of the usage to believe, among copies sorted nearest the wire first.

    The nearest with whole usage wins, unless a farther one agrees on the totals and breaks them down further.
    """
    known = [(number, usage) for number, usage in enumerate(ranked) if usage is not None]
    if len(known) < 2:
        return known[0][0] if known else 0
    best = next((usage for _, usage in known if usage.is_whole), known[0][1])
    agreeing = [
        (number, usage) for number, usage in known if (usage.prompt, usage.output) == (best.prompt, best.output)
    ]
    return max(agreeing, key=lambda entry: (_detail(entry[1]), -entry[0]))[0]


def with_splits(usage: Usage, copies: Sequence[Usage | None]) -> Usage:
    """Fill in a usage's reasoning and 1-hour cache writes from other copies that agree on the totals."""
    for other in copies:
        if other is not None and other != usage:
            if not usage.reasoning and other.output == usage.output:
                usage = structs.replace(usage, reasoning=other.reasoning)
            if not usage.cache_write_1h and other.cache_write == usage.cache_write:
                usage = structs.replace(usage, cache_write_1h=other.cache_write_1h)
    return usage


def _detail(usage: Usage) -> int:
    return sum(map(bool, (usage.cache_read, usage.cache_write, usage.cache_write_1h, usage.reasoning)))
