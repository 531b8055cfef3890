"""`sql` reads the store and nothing else."""

import pytest
from support.spans import healthy_run, write_otlp

REFUSED = [
    "FROM read_blob('outside.csv')",
    "FROM 'outside.csv'",
    "FROM 'store/segments/../../outside.csv'",
    "FROM 'store/manifest.json'",
    "DESCRIBE 'outside.csv'",
    "FROM glob('store/segments/*')",
    "FROM system.main.GLOB('store/segments/*')",
    "SELECT run FROM runs WHERE run IN (SELECT file FROM glob('store/segments/*'))",
    "WITH a AS (FROM read_parquet('store/segments/*.runs.parquet')) FROM a",
    "FROM query('FROM glob(''store/segments/*'')')",
    "FROM query_table('outside.csv')",
    "FROM duckdb_settings()",
    "FROM enable_logging(storage := 'file', storage_path := 'store/segments/log.csv')",
    "SELECT getenv('HOME')",
    "ATTACH 'store/segments/other.db'",
    "CREATE TABLE copy AS FROM runs",
    "EXPLAIN ANALYZE COPY runs TO 'store/segments/copy.csv'",
    "EXPORT DATABASE 'store/segments'",
    "LOAD 'outside.csv'",
    "PRAGMA database_list",
    "",
]


@pytest.fixture(autouse=True)
def stored(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "in.json", healthy_run()))
    (tmp_path / "outside.csv").write_text("private\nprivate\n")


@pytest.mark.slow
def test_no_query_reaches_another_file_or_changes_one(tmp_path, cli):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    for query in REFUSED:
        assert "private" not in cli.error("sql", query)
    assert files() == before


def test_rows_can_be_made_from_values(cli):
    assert cli.rows("SELECT count(*) FROM runs, UNNEST([1, 2]), range(3), json_each('[1]')") == [[6]]
    assert cli.rows("DESCRIBE runs")[0][:2] == ["run", "VARCHAR"]
