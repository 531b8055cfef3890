"""Each rule of the translation, against DuckDB itself, on awkward rows that are spread over the shards."""

import json
import math
import random
from contextlib import closing
from decimal import Decimal

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples

from spanbook.features.shared.filters import attribute_path
from spanbook.storage.clickhouse.translation import SETTINGS, Untranslatable, translate
from spanbook.storage.schema import literal

TEXTS = [None, "", "a", "B", "É", "e\nf", "日本語", "it's", "back\\slash\\", "100%_", "{x:String}", "$a ?", "😀 --"]
DOCUMENTS = [
    "{}",
    '{"k":null}',
    '{"k":""}',
    '{"k":"null"}',
    '{"k":"a\\"b\\\\c\\n/é"}',
    '{"k":1.0}',
    '{"k":1e-7}',
    '{"k":-3}',
    '{"k":true}',
    '{"k":[1.0,"a/b]",{"k":2}]}',
    '{"inner":{"k":1}}',
    '{"inner":{"k":1},"k":2}',
    '{"a.b":"dotted","a":{"b":"nested"},"q\\"\\\\":0.5,"k":18446744073709551615}',
]
COLUMNS = {
    "run": ("VARCHAR", "String"),
    "n": ("BIGINT", "Int64"),
    "a": ("BIGINT", "Nullable(Int64)"),
    "b": ("BIGINT", "Nullable(Int64)"),
    "big": ("BIGINT", "Int64"),
    "value": ("DOUBLE", "Nullable(Float64)"),
    "flag": ("BOOLEAN", "Nullable(Bool)"),
    "t": ("VARCHAR", "Nullable(String)"),
    "codes": ("VARCHAR[]", "Array(String)"),
    "attributes": ("JSON", "String"),
}


def awkward_rows():
    pick = random.Random(9).choice
    numbers = [None, -7, -1, 0, 1, 2, 7, 100]
    fractions = [None, -2.5, -0.5, 0.0, 0.49999999999999994, 0.5, 1.5, 2.5, 1e15 + 0.5]
    lists = [[], ["a"], ["a", "É"]]
    for n in range(100):
        chosen = pick(numbers), pick(numbers), 2**63 - 1 - n, pick(fractions), pick([None, True, False])
        yield f"r{n:03}", n, *chosen, TEXTS[n % len(TEXTS)], pick(lists), DOCUMENTS[n % len(DOCUMENTS)]


class Both:
    def __init__(self, local, client):
        self.local, self.client = local, client

    def remote(self, sql, parameters=None, **options):
        text = translate(sql, parameters, lambda view: "everywhere", **options)
        return self.client.query(text, settings=SETTINGS).result_rows

    def agree(self, sql, parameters=None):
        expected = self.local.execute(sql, parameters).fetchall()
        for got, wanted in zip(self.remote(sql, parameters), expected, strict=True):
            assert comparable(got) == comparable(wanted)
        return expected


def comparable(value):
    if isinstance(value, list | tuple):
        return [comparable(each) for each in value]
    if isinstance(value, float | Decimal):
        return "NaN" if math.isnan(value) else ("fraction", float(f"{float(value):.14g}"))
    return type(value).__name__, value


@pytest.fixture(scope="module")
def both(clickhouse_server):
    import clickhouse_connect

    server, rows = clickhouse_server, list(awkward_rows())
    local_types, remote_types = (", ".join(f"{name} {each[i]}" for name, each in COLUMNS.items()) for i in (0, 1))
    with server.database() as database, duckdb.connect() as local:
        local.execute(f"CREATE TABLE runs ({local_types})")
        local.executemany(f"INSERT INTO runs VALUES ({', '.join('?' * len(COLUMNS))})", rows)
        engine = f"Distributed({server.cluster}, {database.name}, here, n)" if server.shards else "Memory"
        for shard in range(len(server.urls)):
            server.query(f"CREATE DATABASE {database.name}", shard)
            server.query(f"CREATE TABLE {database.name}.here ({remote_types}) ENGINE MergeTree ORDER BY run", shard)
            server.query(f"CREATE TABLE {database.name}.everywhere ({remote_types}) ENGINE {engine}", shard)
        with closing(clickhouse_connect.get_client(dsn=database.single_url)) as client:
            client.insert("everywhere", rows, settings={"distributed_foreground_insert": 1})
            yield Both(local, client)


@pytest.mark.parametrize(
    "expression",
    [
        "a + b * 2 - -n, a / b, a // nullif(b, 0), a % nullif(b, 0), a + n % 7 * 2, n * 3 // 2 * 2",
        "abs(a), abs(value), sqrt(n), sqrt(big), round(ln(n + 1) * 1e11), round(ln(greatest(big, 2)) * 1e9)",
        "big // 86400000000000, big - 1800000000000, big::HUGEINT * 4",
        "CASE WHEN flag THEN 7258118400000000000 ELSE a END",
        "round(value), round(value)::HUGEINT, value::BIGINT, round(a), floor(value), ceil(value)",
        "floor(a), a::DOUBLE, flag::INT",
        "ceil(0.07 * n)::BIGINT, 0.5 * a, value * 0.5, value / 1e9, a < 0.5, value < 0.5, (a = b)::INT::DOUBLE",
        "a = b, a <> b, a IS NULL, a + b IS NOT NULL, a = b IS NULL, a IS DISTINCT FROM b, a IS NOT DISTINCT FROM b",
        "NOT flag, flag AND a > 0, flag OR a > 0, NOT flag AND a > 0 OR b > 0, a BETWEEN b AND 2",
        "a NOT BETWEEN b AND 2",
        "a IN (1, -7), a NOT IN (1, 2), t IN ('a', ''), t NOT IN ('a'), big IN (9223372036854775807, 1)",
        """t IN (SELECT unnest(from_json('["a","it''s","back\\\\slash\\\\"]', '["VARCHAR"]')))""",
        """a NOT IN (SELECT unnest(from_json('[-7,9223372036854775807]', '["BIGINT"]')))""",
        "CASE WHEN flag THEN a END, CASE WHEN flag THEN a > 0 WHEN a > 1 THEN false END, coalesce(a > 0, false)",
        "CASE a WHEN 0 THEN 'zero' WHEN b THEN t WHEN NULL THEN 'null' END",
        "CASE WHEN b <> 0 THEN a // b END, coalesce(a, b, 0), nullif(a, b), greatest(a, b), least(a, b, 1)",
        "left(t, 1), len(t), len(codes), t < 'a', t >= 'É', lower(t), md5(t), md5_number_lower(run) % 1048576",
        "contains(t, '\\'), contains(t, '%_'), contains(t, ''), starts_with(t, 'e')",
        "strlen(t), contains(attributes::VARCHAR, 'k')",
        "list_contains(codes, 'É'), list_contains(codes, t), list_has_any(codes, ['x', 'É'])",
        "t || chr(10) || coalesce(t, '') || a + 1 || flag, array_to_string(codes, ' ')",
        "regexp_extract(t, '^(e.?|i.)', 1)",
        "attributes ->> '$.k', attributes ->> 'k', attributes ->> '$.\"a.b\"', (attributes ->> '$.none') IS NULL",
        "count(*) OVER (), sum(a) OVER (PARTITION BY t), min(a) OVER (PARTITION BY flag ORDER BY b DESC)",
        "row_number() OVER (PARTITION BY flag ORDER BY a DESC, t, run), count(a) FILTER (flag) OVER (PARTITION BY b)",
    ],
)
def test_an_expression_has_the_same_value_for_each_row(both, expression):
    both.agree(f"SELECT {expression} FROM runs ORDER BY run")


AGGREGATES = [
    *(
        "count(*)",
        "count(a)",
        "count(DISTINCT t)",
        "sum(a)",
        "sum(n)",
        "sum(big)",
        "sum(value)",
        "sum(1)",
        "sum(flag::INT)",
    ),
    *("avg(a)", "avg(big)", "min(n)", "max(t)", "max(run)", "bool_or(flag)", "bool_and(a > 0)"),
    *("arg_max(run, n)", "arg_max(a, n)", "arg_min(t, (b, n))", "arg_max(n, (t, run))"),
    *("quantile_disc(a, 0.5)", "quantile_disc(value, 0.5)", "quantile_disc(n, [0.07, 0.5, 0.95, 0.99])"),
    "quantile_disc(CASE WHEN flag THEN big END, [0, 0.5, 1])",
]


@pytest.mark.parametrize("chosen", ["", " FILTER (flag)", " FILTER (WHERE n < 0)"])
@pytest.mark.parametrize("rest", ["", "WHERE n < 0", "GROUP BY b ORDER BY b", "GROUP BY n ORDER BY n"])
def test_aggregates_agree_over_nulls_and_over_no_rows(both, chosen, rest):
    both.agree(f"SELECT {', '.join(each + chosen for each in AGGREGATES)} FROM runs {rest}")


def test_a_quantile_is_the_nearest_rank_at_every_size(both):
    ranks = ", ".join(str(percent / 100) for percent in range(1, 100))
    pairs = "SELECT one.n AS size, other.n AS n FROM runs AS one, runs AS other WHERE other.n <= one.n"
    rows = both.agree(f"SELECT quantile_disc(n, [{ranks}]) FROM ({pairs}) GROUP BY size ORDER BY size")
    assert rows[-1] == (list(range(99)),)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT t FROM runs ORDER BY t",
        "SELECT a, t FROM runs ORDER BY a DESC, t DESC NULLS FIRST LIMIT 30 OFFSET 60",
        "SELECT -n AS n FROM runs WHERE n > 90 ORDER BY n",
        "SELECT -n AS n FROM runs WHERE n > 90 ORDER BY n + 0",
        "SELECT n + 1 AS m, m * 2 FROM runs WHERE m > 95 ORDER BY 2 DESC",
        "SELECT b, sum(a) AS a, max(a) AS most FROM runs GROUP BY 1 HAVING count(*) > 9 ORDER BY a DESC, b",
        "SELECT n % 3 AS n, count(*) FROM runs GROUP BY n ORDER BY n, 2",
        "SELECT 0, NULL, a > 0, count(*), sum(count(*)) OVER () FROM runs GROUP BY ALL ORDER BY 3",
        "SELECT 0, count(*) FROM runs WHERE false GROUP BY ALL",
        "SELECT sum(half), sum(w) FROM (SELECT n / 2 AS half, CASE WHEN value > 0.5 THEN big END AS w FROM runs)",
        "SELECT count(*) FROM runs WHERE n < 0 HAVING count(*) > 0",
        "SELECT n, list(run) FROM runs GROUP BY n ORDER BY n",
        "SELECT to_json(list(json_array(t, big, flag, a IS NULL) ORDER BY a, run)) FROM runs GROUP BY b ORDER BY b",
        "SELECT code, count(*) FROM (SELECT unnest(codes) AS code FROM runs) GROUP BY code ORDER BY code",
        "SELECT run NOT IN (SELECT run FROM runs JOIN (SELECT 1 AS a) AS one USING (a)) FROM runs ORDER BY run",
        "SELECT DISTINCT flag FROM runs ORDER BY flag",
        "SELECT run FROM runs QUALIFY row_number() OVER (PARTITION BY b ORDER BY a, run) = 1 ORDER BY run",
        "SELECT run FROM runs WHERE a IN (SELECT b FROM runs WHERE n < 9) OR n IN (SELECT a FROM runs) ORDER BY run",
        "SELECT run FROM runs WHERE run NOT IN (SELECT run FROM runs WHERE flag) ORDER BY run",
        "SELECT (SELECT max(n) FROM runs), (SELECT n FROM runs WHERE n < 0)",
        "SELECT n, m FROM runs LEFT JOIN (SELECT n + 1 AS n, n AS m FROM runs WHERE flag) AS o USING (n) ORDER BY n",
        "SELECT one.n, other.run FROM runs AS one JOIN runs AS other ON one.n = other.a ORDER BY 1, 2",
        "SELECT a, count(*) FROM runs JOIN (SELECT DISTINCT a FROM runs) AS others USING (a) GROUP BY a ORDER BY a",
        "SELECT * FROM (SELECT a FROM runs UNION SELECT b FROM runs EXCEPT SELECT n FROM runs) ORDER BY a",
        "SELECT one.n, other.n FROM runs AS one JOIN runs AS other ON one.t IS NOT DISTINCT FROM other.t ORDER BY 1, 2",
        "SELECT count(*) FROM (SELECT a FROM runs UNION ALL SELECT a FROM runs)",
        "SELECT run, part FROM (SELECT *, unnest(string_split(t, chr(10))) AS part FROM runs) ORDER BY run, part",
        "WITH f AS (SELECT N FROM Runs WHERE n < 3), runs AS (SELECT * FROM f) SELECT * FROM runs ORDER BY n -- it's",
    ],
)
def test_a_statement_gives_the_same_rows(both, sql):
    both.agree(sql)


@examples(100)
@given(st.text(st.sampled_from("'\\\"`$%{}:?;-/*\n\0\tax0é😀")))
def test_text_stays_text(both, text):
    assert both.remote("SELECT $text, $text = t FROM runs WHERE n = 1", {"text": text}) == [(text, text == "")]
    assert both.remote(f"SELECT {literal(text)}, 1 FROM runs WHERE n = 1") == [(text, 1)]


@examples(100)
@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**100), 2**100))
def test_a_number_arrives_as_it_is(both, number):
    assert both.remote("SELECT $number", {"number": number}) == [(number,)]


@examples(100)
@given(
    st.text(st.sampled_from("k.'\"\\/$[]* é"), min_size=1),
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e30, 1e30) | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    ),
)
def test_an_attribute_reads_as_the_same_text(both, name, value):
    [(stored,)] = both.local.execute("SELECT json($1)", [json.dumps({"other": 1, name: value})]).fetchall()
    both.agree("SELECT json_extract_string($stored, $path)", {"stored": stored, "path": attribute_path(name)})


def test_widened_arithmetic_does_not_wrap_around(both):
    assert both.remote("SELECT big * 2 + big FROM runs WHERE n = 0", widen=True) == [(3 * (2**63 - 1),)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT hash(run) FROM runs",
        "SELECT list(run) FROM runs",
        "SELECT list(a) FROM runs GROUP BY b",
        "SELECT median(n) FROM runs",
        "SELECT lag(n) OVER (ORDER BY n) FROM runs",
        "SELECT sum(n) OVER (ORDER BY n ROWS 1 PRECEDING) FROM runs",
        "SELECT sum(DISTINCT n) FROM runs",
        "SELECT value::VARCHAR FROM runs",
        "SELECT try_cast(t AS BIGINT) FROM runs",
        "SELECT t LIKE 'a\\%' FROM runs",
        "SELECT attributes ->> '$.a.b' FROM runs",
        "SELECT a NOT IN (SELECT b FROM runs) FROM runs",
        "SELECT a IN (1, NULL) FROM runs",
        "SELECT unnest(string_split(t, 'a')), unnest(string_split(t, 'b')) FROM runs",
        "SELECT n FROM runs UNION SELECT a FROM runs LIMIT 1",
        "SELECT n FROM runs USING SAMPLE 5",
        "SELECT n FROM runs LIMIT 5%",
        "SELECT DISTINCT ON (a) n FROM runs",
        "SELECT n FROM runs ORDER BY ALL",
        "SELECT * FROM system.tables",
        "SELECT * FROM numbers(1)",
        "SELECT * FROM other",
        "SELECT run FROM runs WHERE run IN other",
        "SELECT run FROM runs WHERE run IN (other)",
        "SELECT E'a\\'b'",
        "SELECT $$a$$",
        'SELECT 1 AS "a`b"',
        "SELECT $missing",
        "SELECT 1; SELECT 2",
        "DROP TABLE runs",
    ],
)
def test_what_has_no_rule_is_refused(sql):
    with pytest.raises(Untranslatable):
        translate(sql, None, str)
