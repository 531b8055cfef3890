"""The heaviest common subsequence of two sequences, in time that grows with their length."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise

Pair = tuple[int, int]
# What pairing two positions is worth. 0 is no pair.
Weigh = Callable[[int, int], float]

# Up to this many possible pairs, all are weighed. Past it, the search looks ahead by a window on each side.
_MAX_WEIGHED = 40_000
_WINDOW = 32


def heaviest_in_order(old: Sequence[Hashable], new: Sequence[Hashable], weigh: Weigh) -> list[Pair]:
    """Find the heaviest pairs that keep their order. No item may weigh more with another than with its equal."""
    olds, news = range(len(old)), range(len(new))
    found = list(_search(old, new, olds, news, weigh))
    if len(old) * len(new) <= _MAX_WEIGHED or not (anchors := _anchors(old, new)) or set(anchors) <= set(found):
        return found
    # A window loses its place at a long insertion, and an anchor misleads if it moved. The heavier answer is kept.
    anchored = list(anchors)
    for (old_from, new_from), (old_to, new_to) in pairwise([(-1, -1), *anchors, (len(old), len(new))]):
        anchored += _search(old, new, olds[old_from + 1 : old_to], news[new_from + 1 : new_to], weigh)
    return max(found, anchored, key=lambda pairs: sum(weigh(*pair) for pair in pairs))


def unique_in_both(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """The positions of the items that each side has exactly once, in the old order."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {item: position for position, item in enumerate(new) if new_counts[item] == 1 == old_counts[item]}
    return [(position, places[item]) for position, item in enumerate(old) if item in places]


def _search(old: Sequence[Hashable], new: Sequence[Hashable], olds: range, news: range, weigh: Weigh) -> Iterator[Pair]:
    while olds and news:
        if old[olds[0]] == new[news[0]]:
            yield olds[0], news[0]
            olds, news = olds[1:], news[1:]
        elif old[olds[-1]] == new[news[-1]]:
            yield olds[-1], news[-1]
            olds, news = olds[:-1], news[:-1]
        elif len(olds) * len(news) <= _MAX_WEIGHED:
            yield from _weighed(olds, news, weigh)
            return
        else:
            found = list(_weighed(olds[:_WINDOW], news[:_WINDOW], weigh))
            # The last pairs were chosen without seeing what follows them.
            if kept := found[: (len(found) + 1) // 2]:
                yield from kept
                olds, news = range(kept[-1][0] + 1, olds.stop), range(kept[-1][1] + 1, news.stop)
            elif len(olds) > len(news):
                olds = olds[_WINDOW // 2 :]
            else:
                news = news[_WINDOW // 2 :]


def _weighed(olds: range, news: range, weigh: Weigh) -> Iterator[Pair]:
    weights = [[weigh(old, new) for new in news] for old in olds]
    best = [[0.0] * (len(news) + 1) for _ in range(len(olds) + 1)]
    for row in reversed(range(len(olds))):
        here, below, weight = best[row], best[row + 1], weights[row]
        for column in reversed(range(len(news))):
            here[column] = max(below[column + 1] + weight[column], below[column], here[column + 1])
    row = column = 0
    while row < len(olds) and column < len(news):
        if weights[row][column] and best[row][column] == best[row + 1][column + 1] + weights[row][column]:
            yield olds[row], news[column]
            row, column = row + 1, column + 1
        elif best[row][column] == best[row + 1][column]:
            row += 1
        else:
            column += 1


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """The most unique items that keep their order, as in a patience diff."""
    ends: list[Pair] = []
    previous: dict[Pair, Pair | None] = {}
    for pair in unique_in_both(old, new):
        length = bisect_left(ends, pair[1], key=lambda each: each[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain, last = [], ends[-1] if ends else None
    while last:
        chain.append(last)
        last = previous[last]
    return chain[::-1]
