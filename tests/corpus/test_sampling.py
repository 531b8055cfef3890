"""Real frameworks describe a call in many ways. Sampling must count each as the whole run does."""

from collections import defaultdict

import pytest
from msgspec import structs

from spanbook.ingest.dialects.delivered import unpack
from spanbook.sdk.export.head_sampling import carriers
from spanbook.settings import Settings
from spanbook.storage.retention import prune
from spanbook.storage.store import Store

TOTALS = "SELECT run, llm_calls, tool_calls, uncached_input, cache_read, output, cost_nanos FROM runs ORDER BY run"


def open_store(home, **policy):
    return Store(Settings(home=str(home), **policy), lambda: 2**62)


def totals(store):
    with store.read() as snapshot:
        return snapshot.rows(TOTALS)


@pytest.fixture
def whole(corpus, home, cli):
    """The spans of every framework, and the totals of their runs."""
    cli("import", corpus / "frameworks")
    store = open_store(home)
    store.refresh()
    with store.read() as snapshot:
        return list(snapshot.structs("spans", "true ORDER BY end_ns, span_id")), totals(store)


@pytest.mark.slow
def test_head_sampling_changes_no_total(whole, tmp_path):
    spans, expected = whole
    by_trace = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    store = open_store(tmp_path / "sampled")
    store.add([each for trace in by_trace.values() for one in carriers(trace) for each in (*unpack(one), one)])
    assert totals(store) == expected


@pytest.mark.slow
def test_spans_sent_again_after_their_deletion_change_no_total(whole, home):
    spans, expected = whole
    store = open_store(home, retain_detail="0s")
    assert prune(store).detail >= len(expected)
    for half in (spans[::2], spans[1::2]):
        store.add([structs.replace(span) for span in half])
    with store.read() as snapshot:
        store.reprice([run for (run,) in snapshot.rows("SELECT run FROM traces")])
    assert totals(store) == expected
