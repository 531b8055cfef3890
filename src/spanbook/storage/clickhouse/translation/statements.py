"""Translate a SELECT and its clauses."""

import sqlglot
from sqlglot import exp

from spanbook.storage.clickhouse.translation.expressions import ExpressionWriter
from spanbook.storage.clickhouse.translation.functions import AGGREGATES
from spanbook.storage.clickhouse.translation.nodes import Node, bare, called, name_of, only, refuse
from spanbook.storage.clickhouse.translation.values import Untranslatable, gap
from spanbook.storage.snapshot import VIEWS, WHOLE

_CONDITIONS = ("where", "group", "having", "qualify")
_AGGREGATE_NAMES = {"quantile_disc", *(name for name, _ in AGGREGATES)}
_JOINS = {
    ("", ""): "INNER",
    ("", "INNER"): "INNER",
    ("LEFT", ""): "LEFT",
    ("LEFT", "OUTER"): "LEFT",
}


def write_template(sql: str, widen: bool) -> str:
    try:
        statements = [each for each in sqlglot.parse(sql, read="duckdb") if each is not None]
    except sqlglot.errors.SqlglotError as error:
        raise Untranslatable(str(error).partition("\n")[0]) from None
    if len(statements) != 1:
        raise Untranslatable("more or less than one statement")
    return _StatementWriter(widen).query(statements[0])


class _StatementWriter(ExpressionWriter):
    def __init__(self, widen: bool) -> None:
        super().__init__(widen)
        # What each name of an enclosing WITH stands for. It is written in place, so that ClickHouse resolves no name.
        self._defined: dict[str, str] = {}

    def query(self, node: Node) -> str:
        outer = dict(self._defined)
        if definitions := node.args.get("with_"):
            only(definitions, "expressions")
            for each in definitions.expressions:
                only(each, "this", "alias", "materialized")
                self._defined[_alias(each)] = f"({self.query(each.this)})"
        match node:
            case exp.Select():
                text = self._select(node)
            case exp.Union() | exp.Except():
                text = self._combined(node)
            case exp.Subquery():
                only(node, "this")
                text = self.query(node.this)
            case _:
                raise refuse(node)
        self._defined = outer
        return text

    def _combined(self, node: exp.SetOperation) -> str:
        only(node, "this", "expression", "distinct", "with_")
        if isinstance(node, exp.Except) and not node.args.get("distinct"):
            raise refuse(node)
        operator = f"{node.key.upper()} {'DISTINCT' if node.args.get('distinct') else 'ALL'}"
        return f"SELECT * FROM (({self.query(node.this)}) {operator} ({self.query(node.expression)}))"

    def _select(self, node: exp.Select) -> str:
        only(node, "expressions", "distinct", "with_", "from_", "joins", *_CONDITIONS, "order", "limit", "offset")
        clauses = ["SELECT"]
        if distinct := node.args.get("distinct"):
            only(distinct)
            clauses.append("DISTINCT")
        clauses.append(", ".join(map(self._item, node.expressions)))
        if source := node.args.get("from_"):
            clauses.append(f"FROM {self._source(source.this)}")
        clauses += map(self._join, node.args.get("joins") or ())
        for name in _CONDITIONS:
            if (clause := node.args.get(name)) is not None:
                clauses.append(self._group(node) if name == "group" else f"{name.upper()} {self.write(clause.this)}")
        if order := node.args.get("order"):
            only(order, "expressions")
            keys = (self.ordering(self.value(_selected(node, each.this, True)), each) for each in order.expressions)
            clauses.append(f"ORDER BY {', '.join(keys)}")
        for name in ("limit", "offset"):
            if (clause := node.args.get(name)) is not None:
                only(clause, "expression")
                if not (clause.expression.is_int or isinstance(clause.expression, exp.Placeholder)):
                    raise refuse(clause)
                clauses.append(f"{name.upper()} {self.write(clause.expression)}")
        return " ".join(clauses)

    def _item(self, node: Node) -> str:
        match node:
            case exp.Alias():
                return f"{self.value(node.this)} AS {name_of(node.args['alias'])}"
            case exp.Star():
                only(node)
                return "*"
            case exp.Column(this=exp.Star()):
                only(node.this)
                return f"{name_of(node.args['table'])}.*"
            case exp.Column(parent=exp.Select() as select) if node.table and select.named_selects.count(node.name) == 1:
                return f"{self.write(node)} AS {name_of(node.this)}"
        return self.value(node)

    def _source(self, node: Node) -> str:
        only(node, "this", "alias")
        if isinstance(node, exp.Subquery):
            return f"({self.query(node.this)})" + (f" AS {_alias(node)}" if node.alias else "")
        if not isinstance(node, exp.Table):
            raise refuse(node)
        name = name_of(node.this)
        if name not in self._defined and node.name.lower() not in (*VIEWS, *WHOLE.values()):
            raise refuse(node)
        return f"{self._defined.get(name) or gap('view', node.name.lower())} AS {_alias(node) if node.alias else name}"

    def _join(self, node: exp.Join) -> str:
        only(node, "this", "side", "kind", "on", "using")
        source, on, using = self._source(node.this), node.args.get("on"), node.args.get("using")
        if not (on or using or node.side) and node.kind in ("", "CROSS"):
            return f"GLOBAL CROSS JOIN {source}"
        if (kind := _JOINS.get((node.side, node.kind))) is None:
            raise refuse(node)
        condition = f"USING ({', '.join(map(name_of, using))})" if using else f"ON {self.write(node.args['on'])}"
        return f"GLOBAL ALL {kind} JOIN {source} {condition}"

    def _group(self, select: exp.Select) -> str:
        group = select.args["group"]
        only(group, "expressions", "all")
        keys = [_selected(select, key, False) for key in group.expressions]
        if group.args.get("all"):
            keys = [item.unalias() for item in select.expressions if _is_key(item)]
        return f"GROUP BY {self.values(keys)}" if keys else ""


def _alias(node: Node) -> str:
    only(node.args["alias"], "this")
    return name_of(node.args["alias"].this)


def _selected(select: exp.Select, key: Node, by_alias: bool) -> Node:
    """A number names an item of the SELECT. In ORDER BY so does an alias, even one that hides a column."""
    key = bare(key)
    if isinstance(key, exp.Literal):
        if not (key.is_int and 0 < int(key.name) <= len(select.expressions)) or select.is_star:
            raise refuse(key)
        return select.selects[int(key.name) - 1].unalias()
    if by_alias and isinstance(key, exp.Column) and not key.table:
        named = [item for item in select.expressions if item.output_name.lower() == key.name.lower()]
        if len(named) > 1:
            raise refuse(key)
        return named[0].unalias() if named else key
    return key


def _is_key(item: Node) -> bool:
    if item.is_star:
        raise refuse(item)
    is_aggregate = any(called(each) in _AGGREGATE_NAMES for each in item.find_all(exp.Anonymous))
    return not is_aggregate and item.find(exp.Column) is not None
