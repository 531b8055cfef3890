"""A client's span in a trace of its own, beside a framework's span that has no response id."""

from itertools import permutations

import pytest
from support.spans import chat, root, write_otlp

from spanbook.model import attrs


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


def langchain(**given):
    return [root(), chat("theirs", 100, 500, **{attrs.BY_LANGCHAIN: True} | given)]


@pytest.mark.parametrize("counts", [{"input": None, "output": None}, {"input": 300, "output": 21}])
@pytest.mark.parametrize("order", [*permutations([[0], [1]]), [[0, 1]]])
@pytest.mark.slow
def test_a_stream_that_langchain_miscounts_has_the_clients_counts_once(cli, tmp_path, order, counts):
    files = [write_otlp(tmp_path / f"{n}.json", spans) for n, spans in enumerate((langchain(**counts), client()))]
    for batch in order:
        cli("import", *(files[number] for number in batch))
    assert cli.rows("SELECT name, llm_calls, output FROM runs") == [["root", 1, 10]]


@pytest.mark.parametrize("other", [{"end": 200}, {"start": 50}, {"model": "o3"}, {"resource": {"service.name": "b"}}])
def test_a_call_with_other_times_model_or_service_is_not_langchains(cli, tmp_path, other):
    cli("import", write_otlp(tmp_path / "both.json", langchain(output=21) + client(**other)))
    assert cli.total()["llm_calls"] == 2


def test_a_stream_takes_only_the_nearest_of_two_calls(cli, tmp_path):
    other = chat("other", 150, 450, None, trace="ef" * 16, response="msg_01ffffffffffff", output=7)
    cli("import", write_otlp(tmp_path / "all.json", [*langchain(output=21), *client(), other]))
    assert cli.rows("SELECT output FROM runs ORDER BY output") == [[7], [10]]
