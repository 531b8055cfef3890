"""How frameworks tell a model that a tool failed, and which of their exceptions are no failure."""

import re
from functools import cache
from typing import Any

from spanbook.model.values import as_flag, as_structure

# Each is matched at the start of a result, so a result that only quotes an error is not one.
_OPENINGS = (
    r"Error (?:executing|invoking|calling) tool\b",  # LangGraph, smolagents, CrewAI, MCP servers
    r"Error: \S+ is not a valid tool, try one of ",  # LangGraph
    r"Tool '[^'\n]+' failed after \d+ attempt",  # LangChain
    r"Tool (?:execution|input validation) error$",  # LangChain
    r"An error occurred while (?:running the tool|parsing tool arguments)\b",  # OpenAI Agents
    r"Tool '?[^'\s]+'? (?:not found(?:\.|$| on MCP)|timed out after \d)",  # OpenAI Agents, LlamaIndex, Haystack
    r"Error: [Tt]ool (?:'[^'\n]+' )?not found",  # AutoGen
    r"I encountered an error(?::| while trying to use the tool)",  # CrewAI
    r"Encountered error: ",  # LlamaIndex
    r"Error from MCP tool '|Error: The requested tool does not exist|Error searching knowledge base: ",  # Agno
    r"Failed to invoke Tool `",  # Haystack
    r"Error: \w*(?:Error|Exception) - |Unknown tool: |Tool execution failed: ",  # Strands
    r"Invoking `[^`\n]+` failed ",  # ADK
    r"Invalid input for tool \S+: |Model tried to call unavailable tool '",  # Vercel
)
_ENDINGS = (
    "\n Please fix your mistakes.",  # LangGraph
    "\n\nFix the errors and try again.",  # Pydantic AI
    "\n\n Please fix and retry.",  # Agno
    "If you have retried several times, try a completely different approach.",  # smolagents
)
# An error is short, and decoding every large result would slow the traced program.
_LONGEST_STRUCTURE = 8192
ERROR_MESSAGE = "error.message"
# A result is content, so none of its words are kept: only the first of these phrases whose pattern it has.
_CAUSES = {
    "rate limit exceeded": r"rate.?limit|too many requests|quota|throttl",
    "timed out": r"timed.?out|timeout|deadline",
    "permission denied": r"permission|forbidden|unauthori[sz]ed|access denied|not (?:allowed|authori[sz]ed|permitted)",
    "not found": r"not.?found|no such|does not exist|unknown tool",
    "already exists": r"already exists|duplicate|conflict",
    "service unavailable": r"service unavailable|connection|bad gateway|internal server error",
    "invalid input": r"invalid|validation|not a valid|malformed|is required",
}
# The keys under which a result has its error's words, and how deep those may lie.
_MESSAGE_KEYS = ("error", "error_message", "message", "content", "text", "value")
_DEEPEST = 4
_LONGEST_MESSAGE = 300

PAUSED, HANDED_OFF = "paused", "handed off"
# By the name of the class.
_CONTROL_FLOW = dict.fromkeys(
    (
        "GraphInterrupt", "NodeInterrupt", "GraphDrained",  # LangGraph
        "ApprovalRequired", "CallDeferred",  # Pydantic AI
        "InterruptException",  # Strands
        "NodeInterruptedError",  # ADK
        "HumanFeedbackPending",  # CrewAI
        "BreakpointException",  # Haystack
        "WaitingForEvent",  # LlamaIndex
    ),
    PAUSED,
) | dict.fromkeys(
    (
        "ParentCommand",  # LangGraph
        "SkipModelRequest", "SkipToolExecution", "SkipToolValidation",  # Pydantic AI
        "StopAgentRun",  # Agno
        "FinalAnswerException",  # smolagents
    ),
    HANDED_OFF,
)  # fmt: skip
# The stop reason that a framework means by each of these exceptions.
LIMIT_ERRORS = {
    "GraphRecursionError": "max_steps",  # LangGraph
    "MaxTurnsExceeded": "max_steps",  # OpenAI Agents
    "AgentMaxStepsError": "max_steps",  # smolagents
    "UsageLimitExceeded": "budget_exhausted",  # Pydantic AI
}


@cache
def _opening() -> re.Pattern[str]:
    """Compile on first need, since every traced program imports this module."""
    return re.compile("|".join(_OPENINGS))


def control_flow(exception_type: str) -> str | None:
    """PAUSED or HANDED_OFF if a framework raises this exception for control flow. The name may include its module."""
    return _CONTROL_FLOW.get(exception_type.rpartition(".")[2])


def reads_as_error(result: Any, *, only_evidence: bool) -> bool:
    """Whether a tool's result is a framework's error message.

    If it is the `only_evidence`, a bare `Error: ` counts too, as does an `error` key alone or beside a flag of failure.
    AutoGen, Strands, ADK and Pydantic AI report an exception so, but a tool that was seen to return may have returned
    that as data.
    """
    if type(result) is str and len(result) <= _LONGEST_STRUCTURE:
        # An object that reports an error has that word in a key or a type.
        is_worth_decoding = "rror" in result if result.startswith("{") else result.startswith(("[", '"'))
        result = as_structure(result) if is_worth_decoding else result
    if type(result) is list and result:
        result = result[0]
    if type(result) is dict:
        if as_flag(result.get("isError") or result.get("is_error")):  # MCP
            return True
        if result.get("type") in ("error-text", "error-json"):  # Vercel
            return True
        if result.keys() == {"error"}:
            return bool(result["error"]) and (only_evidence or _opening().match(str(result["error"])) is not None)
        says_failed = result.get("success", result.get("ok")) is False or result.get("status") == "error"
        if only_evidence and says_failed and (result.get("error") or result.get("error_message")):
            return True
        # A block of text, or the wrapping in which Gemini takes a result that is not an object.
        wrapped = (result.get("result") or result.get("output")) if len(result) == 1 else None
        result = result.get("text") or wrapped
    if type(result) is not str:
        return False
    return (
        (only_evidence and result.startswith(("Error: ", "Error:\n")))
        or _opening().match(result) is not None
        or result[-200:].rstrip().endswith(_ENDINGS)
    )


def error_in(result: Any) -> dict[str, str]:
    """Return the cause that a failed tool's result names, as an attribute, or nothing if it names no known one."""
    if type(result) is str and len(result) <= _LONGEST_STRUCTURE:
        result = as_structure(result)
    for _ in range(_DEEPEST):
        if type(result) is list and result:
            result = result[0]
        elif type(result) is dict:
            result = next(filter(None, map(result.get, _MESSAGE_KEYS)), None)
    words = result[:_LONGEST_MESSAGE].lower() if type(result) is str else ""
    return next(({ERROR_MESSAGE: cause} for cause, pattern in _CAUSES.items() if re.search(pattern, words)), {})
