"""Infer as much of an expression's type as the translation needs."""

from sqlglot import exp

from spanbook.storage.clickhouse.translation.nodes import Node, called
from spanbook.storage.schema import ROW_TYPES, columns


def _columns_of(*sql_types: str) -> frozenset[str]:
    every = [column for table in ROW_TYPES for column in columns(table)]
    return frozenset({each.name for each in every} - {each.name for each in every if each.sql_type not in sql_types})


LISTS, TEXTS, _FRACTIONS = _columns_of("VARCHAR[]"), _columns_of("VARCHAR", "JSON"), _columns_of("DOUBLE")
NEVER_NULL = frozenset({"run", "trace_id", "owner"})


def is_column(node: Node, names: frozenset[str]) -> bool:
    return isinstance(node, exp.Column) and node.name.lower() in names


def is_fraction(node: Node, followed: frozenset[str] = frozenset()) -> bool:
    """`followed` holds the aliases that led here."""
    match node:
        case exp.Div():
            return True
        case exp.Literal():
            return not node.is_int
        case exp.Cast():
            return bool(node.to.this.name == "DOUBLE")
        case exp.Predicate() | exp.Connector() | exp.Not():
            return False
        case exp.Anonymous() if called(node) in ("avg", "floor", "ceil", "sqrt", "ln", "count"):
            return called(node) != "count"
        case exp.Anonymous() if called(node) in ("quantile_disc", "arg_min", "arg_max"):
            return is_fraction(node.expressions[0], followed)
        case exp.Filter() | exp.Window():
            return is_fraction(node.this, followed)
        case exp.Column():
            name = node.name.lower()
            meanings = (each.this for each in node.root().find_all(exp.Alias) if each.alias.lower() == name)
            return name in _FRACTIONS or (
                name not in followed and any(is_fraction(each, followed | {name}) for each in meanings)
            )
    return any(is_fraction(child, followed) for child in node.iter_expressions())
