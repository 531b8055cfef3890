"""The words for a span, and the lines that lead to it in a tree, for the terminal and the page."""

from collections.abc import Sequence

from spanbook.features.shared import formatting
from spanbook.features.shared.figures import Tokens
from spanbook.features.trace.show import Node, SpanView
from spanbook.model.records import Attributes

TEMPLATE_NAME = "spans"
UNKNOWN_ATTRIBUTES = "not known to be safe; name them in the `keep` setting"


def took(node: Node) -> str:
    if node.start_ms is None:
        return ""
    return node.status if node.duration_ms is None else formatting.duration(node.duration_ms)


def failure(node: Node) -> str | None:
    if node.status not in ("error", "failed"):
        return None
    return (node.error or "failed") + (" (inferred from its result)" if node.failure_inferred else "")


def unknown_outcome(node: Node) -> str | None:
    return "outcome unknown" if node.status == "unknown" else None


def call_tokens(tokens: Tokens) -> list[str]:
    return formatting.token_details(tokens, at_least=tokens.coverage == 0 and tokens.output is not None)


def call_cost(usd: float | None, estimated_usd: float | None, tokens: Tokens | None = None) -> str:
    amount = formatting.at_least(usd, tokens) if tokens else formatting.dollars(usd)
    return f"{amount} est." if estimated_usd else amount


def plain_attributes(view: SpanView) -> Attributes:
    """A span's attributes, without those that are only fingerprints."""
    hidden = {*view.content, *view.unrecorded, *view.unknown}
    return {name: value for name, value in view.attributes.items() if name not in hidden}


def passing_lines(depths: Sequence[int], weights: Sequence[int]) -> list[tuple[int, ...]]:
    """For each span and each level of its indent: the greatest weight of the later siblings there, or 0 if none."""
    lines = []
    later: list[int] = []
    for depth, weight in zip(reversed(depths), reversed(weights), strict=True):
        del later[depth + 1 :]
        later += [0] * (depth + 1 - len(later))
        lines.append((*later[1 : min(depth, formatting.MAX_INDENT)], later[depth]) if depth else ())
        later[depth] = max(later[depth], weight)
    return lines[::-1]
