"""A client's span in a trace of its own, beside a framework's span that has no response id."""

from itertools import permutations

import pytest
from support.spans import chat, root, write_otlp


def framework():
    return [root(), chat("theirs", 100, 500, write=50)]


def client(start=110, end=490, **given):
    hourly = {"spanbook.usage.cache_write_1h_tokens": 50}
    return [chat("own", start, end, None, trace="cd" * 16, response="msg_01a2b3c4d5e6f7", write=50, **hourly | given)]


@pytest.mark.parametrize("order", [*permutations([[0], [1]]), [[0, 1]], [[0], [1], [0]]])
def test_it_counts_once_in_the_frameworks_run_in_any_order(cli, tmp_path, order):
    files = [write_otlp(tmp_path / f"{number}.json", spans) for number, spans in enumerate((framework(), client()))]
    for batch in order:
        cli("import", *(files[number] for number in batch))
    assert cli.rows("SELECT name, llm_calls, output, cache_write_1h FROM runs") == [["root", 1, 10, 50]]


@pytest.mark.parametrize("other", [{"output": 11}, {"start": 50}, {"end": 600}, {"model": "o3"}])
def test_a_call_with_other_counts_times_or_model_is_another_call(cli, tmp_path, other):
    cli("import", write_otlp(tmp_path / "both.json", framework() + client(**other)))
    assert cli.total()["llm_calls"] == 2
