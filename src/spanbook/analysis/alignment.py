"""Pair the children of a span in one run with those of its counterpart in another."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

Pair = tuple[int, int]
# What two siblings must share to be paired: for each run, a value for each position.
Level = tuple[Sequence[Hashable], Sequence[Hashable]]

# Both searches take time in proportion to the pairs that could match. Past these, siblings are paired in order.
_MAX_CANDIDATES = 1_000_000
_MAX_WEIGHED = 10_000


def align(levels: list[Level], likeness: Callable[[int, int], float]) -> dict[int, int]:
    """Levels go from the strictest to the name alone, where `likeness` chooses among several of one name.

    At each level, those that keep their order are paired first. They then bound the search at the next.
    """
    old_count, new_count = map(len, levels[0])
    pairs: dict[int, int] = {}
    anchors: list[Pair] = [(-1, -1), (old_count, new_count)]
    for old_keys, new_keys in levels:
        taken = set(pairs.values())
        for (old_from, new_from), (old_to, new_to) in list(pairwise(anchors)):
            olds = [each for each in range(old_from + 1, old_to) if each not in pairs]
            news = [each for each in range(new_from + 1, new_to) if each not in taken]
            if old_keys is levels[-1][0] and len(olds) * len(news) <= _MAX_WEIGHED:
                found = list(_most_alike(olds, news, likeness))
            else:
                matches = _in_order([old_keys[each] for each in olds], [new_keys[each] for each in news])
                found = [(olds[old], news[new]) for old, new in matches]
            pairs.update(found)
            anchors += found
        anchors.sort()
        pairs.update(_anywhere(old_keys, new_keys, pairs))
    return pairs


def _in_order(old: list[Hashable], new: list[Hashable]) -> Iterator[Pair]:
    start, end, shorter = 0, 0, min(len(old), len(new))
    while start < shorter and old[start] == new[start]:
        yield start, start
        start += 1
    while start + end < shorter and old[-1 - end] == new[-1 - end]:
        end += 1
        yield len(old) - end, len(new) - end
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    counts = Counter(new)
    if 0 < sum(counts[key] for key in old) <= _MAX_CANDIDATES // len(old or [0]).bit_length():
        for at_old, at_new, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
            yield from ((start + at_old + step, start + at_new + step) for step in range(size))


def _most_alike(olds: list[int], news: list[int], likeness: Callable[[int, int], float]) -> Iterator[Pair]:
    """The pairs in order whose likeness adds up to most. A likeness of 0 is no pair."""
    best = [[0.0] * (len(news) + 1) for _ in range(len(olds) + 1)]
    for row in reversed(range(len(olds))):
        for column in reversed(range(len(news))):
            paired = best[row + 1][column + 1] + likeness(olds[row], news[column])
            best[row][column] = max(paired, best[row + 1][column], best[row][column + 1])
    row = column = 0
    while row < len(olds) and column < len(news):
        if (alike := likeness(olds[row], news[column])) and best[row][column] == best[row + 1][column + 1] + alike:
            yield olds[row], news[column]
            row, column = row + 1, column + 1
        elif best[row][column] == best[row + 1][column]:
            row += 1
        else:
            column += 1


def _anywhere(old_keys: Sequence[Hashable], new_keys: Sequence[Hashable], pairs: dict[int, int]) -> list[Pair]:
    taken = set(pairs.values())
    free: dict[Hashable, deque[int]] = defaultdict(deque)
    for position, key in enumerate(new_keys):
        if position not in taken:
            free[key].append(position)
    return [
        (position, free[key].popleft()) for position, key in enumerate(old_keys) if position not in pairs and free[key]
    ]
