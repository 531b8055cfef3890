"""What is said of each kind of waste, and what to do about it."""

from spanbook.analysis.waste.items import Kind
from spanbook.features.shared.formatting import dollars
from spanbook.ingest.coding_agents import CLAUDE_CODE, GEMINI_CLI, QWEN_CODE
from spanbook.model.wording import counted

METHOD = (
    "A result's tokens are estimated from how the prompt grew, and priced as each call that held them was billed. "
    "A loop or failing command also costs the model calls that asked for it again, and a cache miss costs what was "
    "paid above a cache read. No dollar is in two items."
)
NO_CALLS = "The store has no model calls. `spanbook import` reads the logs of your coding agents."
_FACTS: dict[Kind, str] = {
    "large_output": "About {tokens:,} tokens of output, from {calls}, were sent again with each later model call.",
    "repeated_read": "It was read again {times} while the context held the same text, adding about {tokens:,} tokens.",
    "failing_command": "It was run again {times} after failing, as it was or varied, and failed each time.",
    "loop": "From this step on, {calls} repeated earlier ones with the same results, and nothing new in between.",
    "cache_break": "The cache was missed {times} before it was due to expire, for {tokens:,} tokens.",
    "cache_expired": "The cache expired {times} in a pause, and {tokens:,} tokens were paid for again.",
    "large_preamble": "Every call began with about {each:,} tokens more than a coding agent needs as it comes. "
    "The logs do not show how much of that was used.",
    "unused_tools": "Every call carried about {each:,} tokens that define tools that were never called.",
}
_ADVICE: dict[Kind, str] = {
    "large_output": "Say in {rules} to ask for less: a quiet flag, `| tail -50`, a search, or a range of lines. "
    "Once a large result has served, use {compact}.",
    "repeated_read": "Say in {rules} not to read a file again unless it has changed, and put there what it looks up.",
    "failing_command": "Put the command that works, and what it needs first, in {rules}.",
    "loop": "Say in {rules} to wait inside one command instead of polling, and to stop and ask after two like results.",
    "cache_break": "Change MCP servers, modes and {rules} between sessions, not during one. "
    "If you changed none, the provider lost the cache.",
    "cache_expired": "Use {compact} before a break, or begin a new session after it.",
    "large_preamble": "Shorten {rules}, and turn off the MCP servers and skills that this project does not need.",
    "unused_tools": "Turn off the MCP servers that this project does not need; `/mcp` lists them.",
}
# For an agent whose code is the user's.
_ADVICE_FOR_AUTHORS: dict[Kind, str] = {
    "large_output": "Have the tool return less, or a page at a time, and drop old results from the history.",
    "repeated_read": "Have the tool answer `unchanged` when the conversation already holds its result.",
    "failing_command": "Have the tool's error say what to change, and stop after two failures of the same call.",
    "loop": "Have the tool wait for a change, and stop the run when a call repeats with the same result.",
    "cache_break": "Keep the tools, the system prompt and earlier messages the same from call to call.",
    "cache_expired": "Ask the provider for a longer-lived cache, or shorten the history before a long wait.",
    "unused_tools": "Leave these tools out, or offer them only for the requests that need them.",
}
# Each agent's file of instructions, and its command that shortens the history.
_AGENTS = {
    CLAUDE_CODE: ("CLAUDE.md", "`/compact`"),
    GEMINI_CLI: ("GEMINI.md", "`/compress`"),
    QWEN_CODE: ("QWEN.md", "`/compress`"),
}
_OTHER_AGENTS = ("AGENTS.md", "`/compact`")


def fact(kind: Kind, times: int, tokens: int) -> str:
    how_often = "once" if times == 1 else counted(times, "time")
    return _FACTS[kind].format(
        times=how_often, calls=counted(times, "call"), tokens=tokens, each=tokens // max(1, times)
    )


def advice(kind: Kind, coding_agent: str | None) -> str:
    if coding_agent is None and kind in _ADVICE_FOR_AUTHORS:
        return _ADVICE_FOR_AUTHORS[kind]
    rules, compact = _AGENTS.get(coding_agent or "", _OTHER_AGENTS)
    return _ADVICE[kind].format(rules=rules, compact=compact)


def by_kind(kinds: dict[str, float]) -> str:
    return " · ".join(f"{kind} {dollars(usd)}" for kind, usd in kinds.items())
