"""Pair the children of a span in one run with those of its counterpart in another."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from spanbook.analysis.subsequence import Pair, heaviest_in_order, unique_in_both

# A span that is paired counts 1. It counts this much more if it was asked the same, and if the same came of it.
_SAME_WORK = 0.5
_SAME_CONTENT = 0.125
# Of two that changed places, the one that has no twin is taken to have stayed.
_NO_TWIN = 0.25


class Branch:
    """A span with all that is below it."""

    __slots__ = ("content", "key", "shape", "size", "work")

    def __init__(self, key: Hashable) -> None:
        # Only branches with the same key are paired.
        self.key = key
        # Hashes of the branch, whatever its order: its names; also what was asked; also what came of it.
        self.shape = self.work = self.content = 0
        self.size = 1


class Siblings:
    """The children of one span, in the order of their starts. Two whose periods overlap have no order."""

    def __init__(
        self, branches: Sequence[Branch], periods: list[tuple[float, float]], children: list[Sequence[Branch]]
    ) -> None:
        self.branches = branches
        self.starts, self.ends = zip(*periods, strict=True)
        self._children = children

    def values(self, level: str) -> list[Hashable]:
        return [getattr(branch, level) for branch in self.branches]

    def stable_order(self) -> list[int]:
        """The positions in time order, with concurrent spans sorted by key, so that a race does not decide it."""
        groups, group, first_end = [], 0, -math.inf
        for start, end in zip(self.starts, self.ends, strict=True):
            group, first_end = (group, min(first_end, end)) if start < first_end else (group + 1, end)
            groups.append(group)
        return sorted(range(len(groups)), key=lambda each: (groups[each], str(self.branches[each].key)))

    def racing(self) -> set[int]:
        """The positions of the spans that overlapped in time with another of the same key."""
        found: set[int] = set()
        last_to_end: dict[Hashable, int] = {}
        for position, branch in enumerate(self.branches):
            other = last_to_end.setdefault(branch.key, position)
            if other != position and self.starts[position] < self.ends[other]:
                found.update((other, position))
            if self.ends[position] > self.ends[other]:
                last_to_end[branch.key] = position
        return found

    @cached_property
    def parts(self) -> list[dict[Hashable, float]]:
        """For each branch, the weight that its children add if the other branch has the same ones."""
        parts: list[dict[Hashable, float]] = [defaultdict(float) for _ in self.branches]
        for counts, children in zip(parts, self._children, strict=True):
            for child in children:
                counts["key", child.key] += 1
                counts["shape", child.shape] += child.size - 1
                counts["work", child.work] += _SAME_WORK * child.size
        return parts


class Alignment(Struct):
    # From old positions to new ones.
    pairs: dict[int, int]
    # The old positions of those that were paired out of their order.
    out_of_order: set[int] = set()


def align(old: Siblings, new: Siblings) -> Alignment:
    """Pair as many spans as can keep their order.

    What is left is paired if it only ran in another order beside others, or if nothing else could be taken for it.
    Any other is added or removed.
    """
    if old.values("shape") == new.values("shape"):
        # Nothing was inserted, so an answer that now comes at another position is a change of content, and no move.
        in_order = {position: position for position in range(len(old.branches))}
    else:
        in_order = dict(_in_order(old, new))
    racing = old.racing(), new.racing()
    settled = set(unique_in_both(old.values("shape"), new.values("shape"))) if any(racing) else set()
    pairs = {a: b for a, b in in_order.items() if (a, b) in settled or not (a in racing[0] or b in racing[1])}
    if len(pairs) == min(len(old.branches), len(new.branches)):
        return Alignment(pairs)

    bounds = _Bounds(old, new, pairs)
    for level in ("content", "work", "shape", "key"):
        pairs.update(_between(bounds, old, new, level, _free(old, pairs.keys()), _free(new, set(pairs.values()))))
    # Those that gave up a partner in the hope of a better one are not left without.
    taken = set(pairs.values())
    olds, news = [a for a in in_order if a not in pairs], [b for b in in_order.values() if b not in taken]
    pairs.update(_between(_Bounds(old, new, {}), old, new, "key", olds, news))

    out_of_order, taken = set(), set(pairs.values())
    for level in ("work", "shape", "key"):
        for a, b in unique_in_both(old.values(level), new.values(level)):
            if a not in pairs and b not in taken:
                pairs[a] = b
                taken.add(b)
                out_of_order.add(a)
    return Alignment(pairs, out_of_order)


def _in_order(old: Siblings, new: Siblings) -> Iterator[Pair]:
    old_order, new_order = old.stable_order(), new.stable_order()
    olds, news = [old.branches[each] for each in old_order], [new.branches[each] for each in new_order]
    shapes = Counter(old.values("shape") + new.values("shape"))

    def weigh(a: int, b: int) -> float:
        first, second = olds[a], news[b]
        if first.key != second.key:
            return 0
        alone = _NO_TWIN * first.size if first.shape == second.shape and shapes[first.shape] == 2 else 0
        if first.work == second.work:
            same_content = _SAME_CONTENT if first.content == second.content else 0
            return alone + first.size * (1 + _SAME_WORK + same_content)
        if first.size == 1 or second.size == 1:
            return alone + 1
        mine, theirs = old.parts[old_order[a]], new.parts[new_order[b]]
        return alone + 1 + sum(min(mine[part], theirs[part]) for part in mine.keys() & theirs.keys())

    found = heaviest_in_order([each.content for each in olds], [each.content for each in news], weigh)
    return ((old_order[a], new_order[b]) for a, b in found)


class _Bounds:
    """Where in the new run a span may be without changing places with any of these pairs."""

    def __init__(self, old: Siblings, new: Siblings, pairs: dict[int, int]) -> None:
        by_end, by_start = sorted(pairs, key=old.ends.__getitem__), sorted(pairs, key=old.starts.__getitem__)
        self._ends, self._starts = [old.ends[each] for each in by_end], [old.starts[each] for each in by_start]
        self._latest = list(accumulate((new.starts[pairs[each]] for each in by_end), max, initial=-math.inf))
        self._earliest = list(accumulate((new.ends[pairs[each]] for each in by_start[::-1]), min, initial=math.inf))

    def must_end_after(self, old_start: float) -> float:
        return self._latest[bisect_right(self._ends, old_start)]

    def must_start_before(self, old_end: float) -> float:
        return self._earliest[len(self._starts) - bisect_left(self._starts, old_end)]


def _between(bounds: _Bounds, old: Siblings, new: Siblings, level: str, olds: list[int], news: list[int]) -> list[Pair]:
    """Pair spans that are equal at this level, in order of start, within the bounds."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for position in sorted(news, key=new.starts.__getitem__):
        waiting[getattr(new.branches[position], level)].append(position)
    found = []
    for position in sorted(olds, key=old.starts.__getitem__):
        alike = waiting.get(getattr(old.branches[position], level))
        while alike and new.ends[alike[0]] <= bounds.must_end_after(old.starts[position]):
            alike.popleft()
        if alike and new.starts[alike[0]] < bounds.must_start_before(old.ends[position]):
            found.append((position, alike.popleft()))
    return found


def _free(siblings: Siblings, paired: Collection[int]) -> list[int]:
    return [position for position in range(len(siblings.branches)) if position not in paired]
