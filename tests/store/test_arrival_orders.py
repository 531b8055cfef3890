from itertools import permutations, product

import pytest
from support.spans import chat, hex_id, root, span

from spanbook.settings import Settings
from spanbook.storage.store import Store


def test_a_total_on_an_agent_counts_once_in_every_order_and_split(home, cli):
    """Each of the 192 ways is a trace of its own, so four ingests try them all."""
    batches = [[] for _ in range(4)]
    ways = list(product(permutations(range(4)), product((0, 1), repeat=3)))
    for way in ways:
        trace, (order, cuts) = hex_id(repr(way), 16), way
        spans = [
            root(input=300, output=0, trace=trace),
            span("step", "step", 0, 9, trace=trace),
            chat("a", 0, 1, "step", input=100, output=0, trace=trace),
            chat("b", 1, 2, "step", input=200, output=0, trace=trace),
        ]
        for place, number in enumerate(order):
            batches[sum(cuts[:place])].append(spans[number])
    store = Store(Settings(home=str(home)))
    for batch in batches:
        store.add(batch)
    assert cli.rows("SELECT uncached_input, llm_calls, count(*) FROM runs GROUP BY ALL") == [[300, 2, 192]]
    assert cli.total()["cost"]["usd"] == pytest.approx(192 * 300 * 0.4e-6)
