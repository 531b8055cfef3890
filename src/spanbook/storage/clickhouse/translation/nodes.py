"""Read sqlglot's syntax tree."""

import re

from sqlglot import exp

from spanbook.storage.clickhouse.translation.values import CALL, Untranslatable

Node = exp.Expr

_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def refuse(node: Node) -> Untranslatable:
    return Untranslatable(node.sql("duckdb").lower().replace(CALL, "")[:200])


def only(node: Node, *known: str) -> None:
    """Refuse a node with a clause that no rule reads, rather than drop that clause."""
    if any(value for name, value in node.args.items() if name not in known):
        raise refuse(node)


def name_of(node: Node) -> str:
    if not isinstance(node, exp.Identifier) or not _PLAIN_NAME.fullmatch(node.name) or node.name.startswith(CALL):
        raise refuse(node)
    # DuckDB ignores case.
    return f"`{node.name.lower()}`"


def called(node: Node) -> str | None:
    return node.name.removeprefix(CALL) if isinstance(node, exp.Anonymous) else None


def bare(node: Node) -> Node:
    return bare(node.this) if isinstance(node, exp.Paren) else node
