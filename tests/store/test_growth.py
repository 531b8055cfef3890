"""What a command holds at once does not grow with the store."""

import os

import duckdb
import pytest
from support.spans import LONG_AFTER, chat, hex_id, write_otlp

from spanbook.features.usage import usage
from spanbook.model.records import Score
from spanbook.settings import Settings
from spanbook.storage import rewriting, spool
from spanbook.storage.parquet.tables import ParquetSnapshot
from spanbook.storage.store import Store

RUNS = 200
PRICES = 'version = "1"\n[models."gpt-4.1-mini"]\ninput = 1\noutput = 2\n'


def one_span_runs(numbers):
    return [chat("only", n, n + 1, None, trace=hex_id(str(n), 16)) for n in numbers]


def fill(home, segments):
    for first in range(0, segments * RUNS, RUNS):
        Store(Settings(home=str(home)), lambda: LONG_AFTER).add(one_span_runs(range(first, first + RUNS)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "figure"),
    [
        ("prune --summaries 1s", "summaries"),
        ("prune --detail 1s", "detail"),
        ("prune --sample 0%", "sampled"),
        ("reprice --prices prices.toml", "changed"),
    ],
)
def test_ids_are_held_a_segment_at_a_time(home, cli, tmp_path, monkeypatch, command, figure):
    fill(home, 3)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prices.toml").write_text(PRICES)
    monkeypatch.setattr(rewriting, "BATCH_RUNS", RUNS)
    sizes, rows = [], ParquetSnapshot.rows

    def measured(snapshot, sql, parameters=None):
        found = rows(snapshot, sql, parameters)
        sizes.append(max(sql.count('","'), len(found), *(len(row[-1]) for row in found if type(row[-1]) is list), 0))
        return found

    monkeypatch.setattr(ParquetSnapshot, "rows", measured)
    assert cli.json(*command.split())[figure] == 3 * RUNS
    assert max(sizes) == RUNS


def test_a_batch_of_an_import_has_a_limit_on_its_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "BATCH_RUNS", 50)
    held = spool.Spool(str(tmp_path))
    held.add(one_span_runs(range(RUNS)))
    sizes = [len(batch) for batch in held.batches()]
    assert sum(sizes) == RUNS
    assert max(sizes) < 55


def test_usage_refuses_more_groups_than_its_limit(cli, tmp_path, monkeypatch):
    cli("import", write_otlp(tmp_path / "in.json", one_span_runs(range(3))))
    monkeypatch.setattr(usage, "MOST_GROUPS", 3)
    assert len(cli.json("usage", "--by", "session")["groups"]) == 3
    monkeypatch.setattr(usage, "MOST_GROUPS", 2)
    assert "session gives over 2 groups" in cli("usage", "--by", "session", code=2).err


def test_sql_has_a_folder_to_spill_to_while_it_runs(cli):
    [[folder, most]] = cli.rows("SELECT current_setting('temp_directory'), current_setting('max_temp_directory_size')")
    assert os.path.isabs(folder)
    assert not os.path.exists(folder)
    assert most == "7.4 GiB"


@pytest.mark.slow
def test_a_query_that_runs_out_of_memory_is_asked_again_in_one_scan(home, cli, monkeypatch):
    fill(home, 2)
    Store(Settings(home=str(home))).add([Score(hex_id(str(n), 16), "helpful", 1, 1.0) for n in (*range(10), RUNS)])
    expected = cli.total(), cli.rows("SELECT run FROM spans ORDER BY run")
    view = ParquetSnapshot.view

    def too_much_in_a_union(snapshot, name):
        if "UNION" in (sql := view(snapshot, name)):
            raise duckdb.OutOfMemoryException
        return sql

    monkeypatch.setattr(ParquetSnapshot, "view", too_much_in_a_union)
    assert (cli.total(), cli.rows("SELECT run FROM spans ORDER BY run")) == expected
    assert len(expected[1]) == 2 * RUNS
