"""Prices a run's waste. Each part of a model call's cost goes to one item at most."""

from itertools import accumulate

from spanbook.analysis.calls import Call
from spanbook.analysis.context import BYTES_PER_TOKEN, SHORTEST_CACHE_LIFE_NS, History, cache_life_ns, find_histories
from spanbook.analysis.run import Run
from spanbook.analysis.waste.costs import Costs, PromptCost, cache_misses
from spanbook.analysis.waste.definitions import unused_definitions
from spanbook.analysis.waste.items import SMALLEST_UNUSED_TOKENS, Kind, RunWaste
from spanbook.analysis.waste.repeats import Needless, arguments_of, command_of, find_repeats
from spanbook.model import attrs
from spanbook.model.values import as_count
from spanbook.pricing.pricer import Pricer

LARGE_OUTPUT_TOKENS = 6000
# Coding agents send less than this as they come, with no MCP server or instructions of the user's.
USUAL_PREAMBLE_TOKENS = 25_000
# A result that fewer prompts hold has been used, rather than carried.
_CARRYING_CALLS = 3


def measure_waste(run: Run, pricer: Pricer) -> list[RunWaste]:
    """List a run's waste, the dearest first."""
    ledger = _Ledger(run, pricer)
    for history in find_histories(run):
        ledger.add_history(history)
    items = [item for item in ledger.items.values() if item.nanos > 0] + ledger.definitions
    return sorted(items, key=lambda item: -item.nanos)


class _Ledger:
    def __init__(self, run: Run, pricer: Pricer) -> None:
        self.items: dict[tuple[Kind, str, str], RunWaste] = {}
        self.definitions: list[RunWaste] = []
        self._run, self._costs = run, Costs(pricer)

    def add_history(self, history: History) -> None:
        misses, preambles = cache_misses(history), self._needless_preamble(history)
        repeats = find_repeats(history) if len(history) > 2 else {}
        results = _large_results(history) | repeats
        unused = unused_definitions(history)
        if not (results or preambles or any(misses)) and unused is None:
            return
        sizes_before = [0, *(prompt.size for prompt in history)]
        costs = [self._costs.of(*each) for each in zip(history, sizes_before, misses, strict=False)]
        self._add_needless_calls(history, costs, repeats)
        self._add_results(history, costs, results)
        self._add_misses(history, costs, misses)
        rate = sum(cost.preamble_rate for cost in costs)
        for kind, name, tokens in preambles:
            item = self._item(kind, history[0].call, name)
            item.nanos += int(tokens * rate)
            item.times, item.tokens = 1, tokens
        if unused is not None:
            self._add_definitions(history[0].call, unused, rate)

    def _add_definitions(self, call: Call, unused: dict[str, int], rate: float) -> None:
        """Add an item for each history, because which tools were never used is known only across runs."""
        tokens, offered = sum(unused.values()), str(call.attributes.get(attrs.TOOL_DEFINITIONS))
        item = RunWaste("unused_tools", "", offered, call.span.span_id, int(tokens * rate), 1, tokens, unused)
        self.definitions.append(item)

    def _add_needless_calls(self, history: History, costs: list[PromptCost], repeats: Needless) -> None:
        """Charge whole the model calls that asked only for a loop's step or a failing command. Nothing else may."""
        for place, prompt in enumerate(history):
            needless = [repeats[tool.number] for tool in prompt.asked if tool.number in repeats]
            if 0 < len(prompt.asked) == sum(kind != "repeated_read" for kind, _ in needless):
                for kind, tool in needless:
                    self._item(kind, tool).nanos += costs[place].whole // len(needless)
                costs[place] = PromptCost()

    def _add_results(self, history: History, costs: list[PromptCost], needless: Needless) -> None:
        """Charge each needless result for the prompt that first held it, and for all that followed."""
        rates_until = list(accumulate(cost.history_rate for cost in costs))
        for place, prompt in enumerate(history):
            for tool in prompt.asked:
                if tool.number in needless:
                    self._item(*needless[tool.number]).times += 1
            for tool, tokens in prompt.arrived:
                if tool.number in needless:
                    item = self._item(*needless[tool.number])
                    item.nanos += int(tokens * (costs[place].new_rate + rates_until[-1] - rates_until[place]))
                    item.tokens += tokens

    def _add_misses(self, history: History, costs: list[PromptCost], misses: list[int]) -> None:
        life_ns = SHORTEST_CACHE_LIFE_NS
        for place, prompt in enumerate(history):
            if costs[place].miss:
                idle_ns = (prompt.call.start_ns - history[place - 1].call.start_ns) if place else 0
                item = self._item("cache_expired" if idle_ns > life_ns else "cache_break", prompt.call)
                item.nanos += int(costs[place].miss)
                item.times += 1
                item.tokens += misses[place]
            if (usage := prompt.call.last_usage) and usage.cache_write:
                life_ns = cache_life_ns(usage)

    def _needless_preamble(self, history: History) -> list[tuple[Kind, str, int]]:
        """The kind, name and tokens of what every prompt of the main agent begins with, and may not need."""
        head, first = self._run.outcome, history[0]
        # Only a coding agent's session has the attribute, and only for those is the usual size known.
        if first.call.lane != head.head_number or attrs.UNUSED_TOOLS_LENGTH not in head.head.attributes:
            return []
        if first.is_averaged:
            return []
        length = as_count(head.head.attributes[attrs.UNUSED_TOOLS_LENGTH]) or 0
        unused = min(first.preamble, length // BYTES_PER_TOKEN)
        found: list[tuple[Kind, str, int]] = []
        if unused >= SMALLEST_UNUSED_TOKENS:
            found.append(("unused_tools", "MCP tools", unused))
        if (excess := first.preamble - max(0, unused) - USUAL_PREAMBLE_TOKENS) > 0:
            found.append(("large_preamble", "instructions and tool definitions", excess))
        return found

    def _item(self, kind: Kind, call: Call, name: str = "") -> RunWaste:
        key = kind, name or call.name, command_of(call) if kind == "failing_command" else arguments_of(call)
        if key not in self.items:
            self.items[key] = RunWaste(*key, call.span.span_id)
        return self.items[key]


def _large_results(history: History) -> Needless:
    carried = history[: 1 - _CARRYING_CALLS]
    large = (tool for prompt in carried for tool, tokens in prompt.arrived if tokens >= LARGE_OUTPUT_TOKENS)
    return {tool.number: ("large_output", tool) for tool in large}
