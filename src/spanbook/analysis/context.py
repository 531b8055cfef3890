"""What each model call's prompt holds, worked out from how the prompt grew since the call before."""

from bisect import bisect_right

from msgspec import Struct

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.calls import Call
from spanbook.analysis.totals import prompt_size
from spanbook.model import attrs
from spanbook.model.prefix import first_change
from spanbook.model.records import HOUR, MINUTE
from spanbook.model.values import as_count, as_flag
from spanbook.pricing.usage import Usage

BYTES_PER_TOKEN = 4
SHORTEST_CACHE_LIFE_NS = 5 * MINUTE
# No text is denser than this, so a result is not blamed for whatever else arrived with it.
_FEWEST_BYTES_PER_TOKEN = 1.5
# A prompt shrinks a little when old reasoning is left out. One that keeps less than this has lost its history.
_KEPT_SHARE = 0.9


class Prompt(Struct, gc=False):
    """A model call's prompt, in tokens. The preamble, tool calls, results and conversation add up to `size`."""

    call: Call
    size: int
    # Instructions and tool definitions, which usage does not tell apart.
    preamble: int
    tool_calls: int = 0
    results: int = 0
    # The results that this prompt is the first to hold, with the tokens of each.
    arrived: list[tuple[Call, int]] = []
    # The tool calls that the model asked for in answer.
    asked: list[Call] = []

    @property
    def conversation(self) -> int:
        return self.size - self.preamble - self.tool_calls - self.results

    @property
    def is_averaged(self) -> bool:
        """Whether its size is only an equal part of a total."""
        return attrs.AVERAGED_INPUT in self.call.attributes


# Prompts of one agent, each of which holds the one before. A compaction begins another history.
History = list[Prompt]


def find_histories(run: CallTree) -> list[History]:
    """Divide a run's model calls into histories. Helper calls, and those without usage, are in none."""
    histories: list[History] = []
    by_lane: dict[int, History] = {}
    by_model: dict[tuple[int, str], History] = {}
    compactions = _compactions(run)
    for call in run.calls:
        latest = by_lane.get(call.lane)
        if call.kind != "llm":
            if latest:
                latest[-1].asked.append(call)
            continue
        if not (size := prompt_size(call.charges[-1])) or call.attributes.get(attrs.HELPER):
            continue
        history = by_model.get((call.lane, call.name))
        if history is None and latest and latest[-1].size <= size < 2 * latest[-1].size:
            history = latest  # the model was switched in mid-conversation
        if history and is_new_topic(history[-1].call, call):
            history = None
        is_beside = history is not None and _are_side_by_side(run, history[-1].call, call)
        times = compactions.get(call.lane, [])
        if history and not is_beside and (prompt := _following(history[-1], call, size, times)):
            history.append(prompt)
        else:
            preamble = min(size, history[-1].preamble) if history else _first_preamble(run, call, size)
            histories.append(history := [Prompt(call, size, preamble)])
        by_lane[call.lane] = by_model[call.lane, call.name] = history
    return histories


def is_new_topic(before: Call, after: Call) -> bool:
    """Whether `after` opens a new conversation: the same tools and system prompt, but another first message."""
    old, new = before.attributes, after.attributes
    if not new.get(attrs.PROMPT_OPENS):
        return False
    same_setup = all(old.get(name) == new.get(name) for name in (attrs.TOOL_DEFINITIONS, attrs.SYSTEM_INSTRUCTIONS))
    return same_setup and first_change(old, new) == 1


def _are_side_by_side(run: CallTree, before: Call, after: Call) -> bool:
    """Whether calls overlap, and so are of two conversations. A coding agent has only one, even if its calls do."""
    is_coding_session = attrs.UNUSED_TOOLS_LENGTH in run.outcome.head.attributes
    return after.start_ns < (before.span.end_ns or 0) and not is_coding_session


def _compactions(run: CallTree) -> dict[int, list[int]]:
    """The times of compactions, in order, by the number of the span that they are in."""
    times: dict[int, list[int]] = {}
    for span, parent in zip(run.tree.spans, run.tree.parents, strict=True):
        if attrs.COMPACTED in span.attributes and as_flag(span.attributes[attrs.COMPACTED]):
            times.setdefault(parent, []).append(span.start_ns)
    return times


def _first_preamble(run: CallTree, call: Call, size: int) -> int:
    """The first prompt without its request, where the size of that is known."""
    system, rest = (as_count(call.attributes.get(name)) for name in (attrs.SYSTEM_BYTES, attrs.CONTEXT_BYTES))
    if system is not None and rest is not None and system >= 0 and rest > 0:
        return size * system // (system + rest)
    turn = run.tree.spans[run.tree.parents[call.number]]
    request = max(0, as_count(turn.attributes.get(attrs.TEXT_LENGTH)) or 0)
    return max(0, size - request // BYTES_PER_TOKEN)


def _following(before: Prompt, call: Call, size: int, compactions: list[int]) -> Prompt | None:
    """Describe a call's prompt as the one before and what was added. None if it does not hold the one before."""
    earlier = before.call
    if (
        size < max(before.size * _KEPT_SHARE, before.preamble + before.results)
        or call.attributes.get(attrs.COMPACTED)
        or bisect_right(compactions, earlier.start_ns) != bisect_right(compactions, call.start_ns)
    ):
        return None
    # The reasoning that was left out may have been counted with the tool calls that it led to.
    tool_calls = min(before.tool_calls, size - before.preamble - before.results)
    prompt = Prompt(call, size, before.preamble, tool_calls, before.results)
    if before.asked and not prompt.is_averaged and (growth := size - before.size) > 0:
        usage = earlier.last_usage
        said = min(growth, usage.output or 0) if usage else 0
        prompt.arrived = _share_out(growth - said, before.asked)
        prompt.tool_calls += said
        prompt.results += sum([tokens for _, tokens in prompt.arrived])
    return prompt


def _share_out(tokens: int, tools: list[Call]) -> list[tuple[Call, int]]:
    """Divide tokens among results by their lengths, or evenly if those are not known."""
    lengths = [max(0, as_count(tool.attributes.get(attrs.TEXT_LENGTH)) or 0) for tool in tools]
    if not any(attrs.TEXT_LENGTH in tool.attributes for tool in tools):
        return [(tool, tokens // len(tools)) for tool in tools]
    total = sum(lengths)
    tokens = min(tokens, int(total / _FEWEST_BYTES_PER_TOKEN))
    return [(tool, tokens * length // (total or 1)) for tool, length in zip(tools, lengths, strict=True)]


def cache_life_ns(usage: Usage | None) -> int:
    """Return how long the provider keeps what a call wrote to its prompt cache."""
    return HOUR if usage is not None and usage.cache_write_1h else SHORTEST_CACHE_LIFE_NS
