"""The columns of `usage`, and the remarks under them."""

from datetime import datetime

from spanbook.features.shared import formatting
from spanbook.features.shared.figures import Tokens, all_tokens_of
from spanbook.features.usage.usage import UsageGroup

FIGURES = ("calls", "uncached", "cache read", "cache write", "output", "hit rate", "cost")
BURN_RATES = ("tokens/min", "cost/hour")
NOTHING = "No model calls. `spanbook import` reads the logs of your coding agents; `usage --logs` only adds them up."


def figures(group: UsageGroup) -> list[str]:
    tokens = group.tokens
    if not group.llm_calls and tokens.output is None:
        # Only the fees of tools, which have no tokens to be unknown.
        return ["0", "-", "-", "-", "-", "-", formatting.cost(group.cost, tokens)]
    return [
        formatting.count(group.llm_calls),
        formatting.count(tokens.uncached_input),
        formatting.count(tokens.cache_read),
        formatting.count(tokens.cache_write),
        ("≥ " if group.at_least_calls else "") + formatting.count(tokens.output),
        "-" if tokens.cache_hit_rate is None else formatting.percent(tokens.cache_hit_rate),
        formatting.cost(group.cost, tokens),
    ]


def burn_rates(group: UsageGroup) -> list[str]:
    if group.block is None or group.block.tokens_per_minute is None:
        return ["-", "-"]
    tokens = ("≥ " if group.tokens.at_least else "") + formatting.count(round(group.block.tokens_per_minute))
    return [tokens, formatting.at_least(group.block.usd_per_hour, group.tokens)]


def remarks_on_blocks(groups: list[UsageGroup]) -> list[str]:
    """Say when the active block ends and, unless it is split into groups, what it is on course to cost."""
    active = [group.block for group in groups if group.block and group.block.active]
    if not active:
        return []
    remark = f"The active block ends at {datetime.fromisoformat(active[0].end):%H:%M}."
    if len(active) == 1 and (projected := active[0].projected_usd) is not None:
        remark += f" At this rate it will cost about {formatting.dollars(projected)}."
    return [remark]


def all_tokens(tokens: Tokens) -> str:
    """Write input and output as one count."""
    count = all_tokens_of(tokens)
    return ("≥ " if count is not None and tokens.at_least else "") + formatting.count(count)


def remarks_on(total: UsageGroup) -> list[str]:
    remarks = []
    if total.tokens.reasoning:
        remarks.append(f"Output includes {total.tokens.reasoning:,} reasoning tokens.")
    if saved := total.cost.cache_savings_usd:
        remarks.append(f"{formatting.without_cache(saved).capitalize()}.")
    return remarks
