"""Translate expressions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from sqlglot import exp

from spanbook.storage.clickhouse.translation import functions
from spanbook.storage.clickhouse.translation.kinds import LISTS, NEVER_NULL, TEXTS, is_column, is_fraction
from spanbook.storage.clickhouse.translation.nodes import Node, bare, called, name_of, only, refuse
from spanbook.storage.clickhouse.translation.values import constant, gap

_TESTS: dict[type[Node], str] = {
    exp.And: "({0} AND {1})",
    exp.Or: "({0} OR {1})",
    exp.EQ: "({0} = {1})",
    exp.NEQ: "({0} != {1})",
    exp.LT: "({0} < {1})",
    exp.LTE: "({0} <= {1})",
    exp.GT: "({0} > {1})",
    exp.GTE: "({0} >= {1})",
    exp.NullSafeEQ: "ifNull({0} = {1}, isNull({0}) AND isNull({1}))",
    exp.NullSafeNEQ: "ifNull({0} != {1}, isNull({0}) != isNull({1}))",
}
_OVERFLOWING: dict[type[Node], str] = {exp.Add: "({0} + {1})", exp.Sub: "({0} - {1})", exp.Mul: "({0} * {1})"}
_OPERATORS: dict[type[Node], str] = {
    **_TESTS,
    **_OVERFLOWING,
    exp.Div: "(toFloat64({0}) / toFloat64({1}))",
    # bitOr refuses a fraction, which DuckDB would divide as it is.
    exp.IntDiv: "intDiv(bitOr({0}, 0), bitOr({1}, 0))",
    exp.Mod: "({0} % {1})",
}
_WHOLE = "accurateCast(round({0}), 'Nullable(Int%d)')"
_CASTS = {"INT": _WHOLE % 64, "BIGINT": _WHOLE % 64, "INT128": _WHOLE % 128, "DOUBLE": "toFloat64({0})"}


class ExpressionWriter(ABC):
    def __init__(self, widen: bool) -> None:
        self._widen = widen

    @abstractmethod
    def query(self, node: Node) -> str: ...

    def value(self, node: Node) -> str:
        """For where the result's type shows: a test is then true or false, not 1 or 0."""
        node = bare(node)
        is_test = type(node) in (*_TESTS, exp.Not, exp.Is, exp.In, exp.Between) or called(node) in functions.TESTS
        return f"toBool({self.write(node)})" if is_test else self.write(node)

    def values(self, nodes: Iterable[Node]) -> str:
        return ", ".join(map(self.value, nodes))

    def write(self, node: Node) -> str:
        node = bare(node)
        if isinstance(node, exp.NullSafeEQ) and isinstance(_clause_of(node), exp.Join):
            # The only form by which a join can hash.
            return f"isNotDistinctFrom({self.write(node.this)}, {self.write(node.expression)})"
        if (form := _OPERATORS.get(type(node))) is not None:
            widened = self._widen and type(node) in _OVERFLOWING and not is_fraction(node)
            left = functions.WIDE.format(self.write(node.this)) if widened else self.write(node.this)
            return form.format(left, self.write(node.expression))
        match node:
            case exp.Column():
                only(node, "this", "table")
                return ".".join(map(name_of, node.parts))
            case exp.Placeholder():
                return gap("value", node.name)
            case exp.Literal(is_string=False):
                return _number(node)
            case exp.Boolean() | exp.Null():
                return constant(node.to_py())
            case exp.Not():
                return f"(NOT {self.write(node.this)})"
            case exp.Neg():
                return f"negate({self.write(node.this)})"
            case exp.Is(expression=exp.Null()):
                only(node, "this", "expression")
                return f"isNull({self.write(node.this)})"
            case exp.Between():
                only(node, "this", "low", "high")
                tested, low, high = (self.write(node.args[name]) for name in ("this", "low", "high"))
                return f"({tested} >= {low} AND {tested} <= {high})"
            case exp.In():
                return f"({self.write(node.this)} IN ({self._members(node)}))"
            case exp.Case():
                return self._case(node)
            case exp.Cast():
                return self._cast(node)
            case exp.Array():
                return f"[{self.values(node.expressions)}]"
            case exp.Tuple(index=1) if called(node.parent or node) in ("arg_min", "arg_max"):
                return self._sort_key(node.expressions)
            case exp.DPipe() if not is_fraction(node):
                return f"concat({self.values((node.this, node.expression))})"
            case exp.JSONExtractScalar():
                return self._json_text(node.this, node.expression)
            case exp.Subquery():
                only(node, "this")
                return f"({self.query(node.this)})"
            case exp.Anonymous() | exp.Filter() | exp.Window():
                return self._call(node)
        raise refuse(node)

    def ordering(self, key: str, ordered: Node) -> str:
        only(ordered, "this", "desc", "nulls_first")
        return (
            f"{key} {'DESC' if ordered.args.get('desc') else 'ASC'} "
            f"NULLS {'FIRST' if ordered.args.get('nulls_first') else 'LAST'}"
        )

    def _sort_key(self, nodes: Iterable[Node]) -> str:
        # In DuckDB a null is the greatest.
        return f"tuple({', '.join(f'isNull({each}), {each}' for each in map(self.write, nodes))})"

    def _members(self, node: exp.In) -> str:
        """With a null among the members, ClickHouse says false where DuckDB says null."""
        only(node, "this", "expressions", "query")
        if (subquery := node.args.get("query")) is None:
            if not all(isinstance(each, exp.Placeholder | exp.Literal | exp.Neg) for each in node.expressions):
                raise refuse(node)
            return self.values(node.expressions)
        query = subquery.this
        if (listed := _json_list(query)) is not None:
            return gap("items", listed.name)
        has_outer_join = any(join.side for join in query.find_all(exp.Join))
        may_be_null = has_outer_join or not all(is_column(each, NEVER_NULL) for each in query.expressions or [query])
        if may_be_null and not isinstance(_clause_of(node), exp.Where):
            raise refuse(node)
        return self.query(query)

    def _case(self, node: exp.Case) -> str:
        equals = "" if node.this is None else f"{self.write(node.this)} = "
        branches = (f"{equals}{self.write(each.this)}, {self.value(each.args['true'])}" for each in node.args["ifs"])
        return f"multiIf({', '.join(branches)}, {self.value(node.args.get('default') or exp.Null())})"

    def _cast(self, node: exp.Cast) -> str:
        only(node, "this", "to")
        target = node.to.this.name
        if target == "TEXT" and is_column(node.this, TEXTS):
            return self.write(node.this)
        if type(node) is not exp.Cast or target not in _CASTS:
            raise refuse(node)
        return _CASTS[target].format(self.write(node.this))

    def _json_text(self, document: Node, path: Node) -> str:
        return functions.JSON_TEXT.format(self.write(document), _given(path, "key"), _given(path, "written_key"))

    def _call(self, node: Node) -> str:
        over = condition = ""
        if isinstance(node, exp.Window):
            over, node = self._over(node), node.this
        if isinstance(node, exp.Filter):
            condition, node = self.write(node.expression.this), node.this
        if (name := called(node)) is None:
            raise refuse(node)

        def apply(function: str, *arguments: str, parameters: str = "") -> str:
            given = ", ".join(filter(None, (*arguments, condition)))
            return f"{function}{'If' if condition else ''}{parameters}({given}){over}"

        arguments: list[Any] = node.expressions
        match name, arguments:
            case "count", [exp.Star()]:
                arguments = []
            case "count", [exp.Distinct() as distinct]:
                name, arguments = "count_distinct", distinct.expressions
            case "quantile_disc", [value, exp.Array() as ranks]:
                return functions.quantile_list(apply, self.write(value), [*map(_rank, ranks.expressions)])
            case "quantile_disc", [value, rank]:
                return functions.quantile(apply, self.write(value), _rank(rank))
            case "sum" | "avg", [value] if not is_fraction(value):
                return functions.AGGREGATES[name, 1](apply, functions.WIDE.format(self.write(value)))
        if (aggregate := functions.AGGREGATES.get((name, len(arguments)))) is not None:
            return aggregate(apply, *map(self.value, arguments))
        if over or condition:
            raise refuse(node)
        return self._scalar(node, name, arguments)

    def _scalar(self, node: Node, name: str, arguments: list[Any]) -> str:
        match name, arguments:
            case "json_extract_string", [document, path]:
                return self._json_text(document, path)
            case "len" | "length", [value]:
                return f"toInt64({'length' if is_column(value, LISTS) else 'lengthUTF8'}({self.write(value)}))"
            case "left", [text, exp.Literal(is_int=True) as length]:
                return f"leftUTF8({self.write(text)}, {self.write(length)})"
            case "chr", [exp.Literal(is_int=True) as code]:
                return constant(chr(int(code.name)))
            case "unnest", [value] if is_column(value, LISTS) and _is_sole_unnest(node):
                return f"arrayJoin({self.write(value)})"
            case "unnest", [split] if called(split) == "string_split" and _is_sole_unnest(node):
                text, by = split.expressions
                separator = self.write(by) if called(by) == "chr" else _given(by, "separator")
                parts = f"splitByString({separator}, assumeNotNull({self.write(text)}))"
                return f"arrayJoin(if(isNull({self.write(text)}), [], {parts}))"
            case "list", [value] if is_column(value, NEVER_NULL) and _is_grouped(node):
                return f"groupArray({self.write(value)})"
            case "to_json", [exp.Anonymous(expressions=[exp.Order() as order]) as listed] if called(listed) == "list":
                return self._json_rows(order)
            case "regexp_extract", [text, pattern, exp.Literal(name="1")]:
                return f"regexpExtract({self.write(text)}, concat('(?-s)', {_given(pattern, 'value')}), 1)"
        if (form := functions.SCALARS.get((name, None))) is not None:
            return form.format(self.values(arguments))
        if (form := functions.SCALARS.get((name, len(arguments)))) is not None:
            return form.format(*map(self.value, arguments))
        raise refuse(node)

    def _json_rows(self, order: exp.Order) -> str:
        """Of `to_json(list(json_array(...) ORDER BY ...))`."""
        if called(order.this) != "json_array" or is_fraction(order.this) or not _is_grouped(order):
            raise refuse(order)
        for each in order.expressions:
            only(each, "this")
        key, row = self._sort_key(each.this for each in order.expressions), self.values(order.this.expressions)
        return f"toJSONString(arrayMap(pair -> pair.2, arraySort(groupArray(({key}, tuple({row}))))))"

    def _over(self, window: exp.Window) -> str:
        only(window, "this", "partition_by", "order", "over")
        clauses = []
        if keys := window.args.get("partition_by"):
            clauses.append(f"PARTITION BY {self.values(keys)}")
        if order := window.args.get("order"):
            clauses.append(f"ORDER BY {', '.join(self.ordering(self.write(e.this), e) for e in order.expressions)}")
        return f" OVER ({' '.join(clauses)})"


def _clause_of(test: Node) -> Node | None:
    """What holds a test, past any AND and OR."""
    above = test.parent
    return _clause_of(above) if isinstance(above, exp.And | exp.Or | exp.Paren) else above


def _is_grouped(node: Node) -> bool:
    """Then no group is empty. A list of no rows is null in DuckDB."""
    return node.parent_select is not None and "group" in node.parent_select.args


def _given(node: Node, form: str) -> str:
    if not isinstance(node, exp.Placeholder):
        raise refuse(node)
    return gap(form, node.name)


def _number(node: exp.Literal) -> str:
    if node.is_int:
        return constant(int(node.name))
    if "e" in node.name.lower():
        return constant(float(node.name))
    # DuckDB reckons exactly with such a number: 0.07 * 100 is 7, and not a hair more.
    return f"toDecimal128('{node.name}', {len(node.name.partition('.')[2])})"


def _rank(node: Node) -> float:
    if not (isinstance(node, exp.Literal) and re.fullmatch(r"0\.\d{1,3}|[01]", node.name)):
        raise refuse(node)
    return float(node.name)


def _json_list(query: Node) -> Node | None:
    """The list in `SELECT unnest(from_json(LIST, TYPE))`, which is how many values are given to DuckDB."""
    match query.expressions:
        case [
            exp.Anonymous(expressions=[exp.Anonymous(expressions=[exp.Placeholder() as listed, _]) as inner]) as outer
        ]:
            if (called(outer), called(inner)) == ("unnest", "from_json"):
                only(query, "expressions")
                return listed
    return None


def _is_sole_unnest(node: Node) -> bool:
    """DuckDB would unnest two lists side by side, and ClickHouse crosswise."""
    select = node.parent_select
    unnests = (each for item in (select.expressions if select else ()) for each in item.find_all(exp.Anonymous))
    return [each for each in unnests if called(each) == "unnest"] == [node]
