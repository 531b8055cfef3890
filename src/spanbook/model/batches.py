"""Split work into batches."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items, and last the rest. `itertools` has this only from Python 3.12."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batched_by_size(
    items: Iterable[T], size_of: Callable[[T], int], full_size: float, most_items: float = math.inf
) -> Iterator[list[T]]:
    """Yield lists that each end with the item that brings them to `full_size` or `most_items`, and last the rest."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= full_size or len(batch) >= most_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
