"""What a run did, as the few columns by which many runs are compared without reading their spans.

`actions` has a line for each action: a letter for its declared side effect, a sign for its outcome, and its tool.
`action_arguments` has a line for each too: the id of the key, a sign for the way of hashing, and the hashes.
"""

from itertools import zip_longest

from spanbook.analysis.calls import Call
from spanbook.analysis.rows import RunRow
from spanbook.analysis.run import Run
from spanbook.model import attrs
from spanbook.model.arguments import ARGUMENT_LETTERS, NAME_LETTERS
from spanbook.model.prefix import is_prefix
from spanbook.model.values import as_flag, as_text

READ, WRITE, UNDECLARED = "r", "w", "?"
SUCCEEDED, FAILED = "+", "!"
# The line of an answer of the model that called no tool.
REPLY = "."
# A run with more calls is not compared, so that its summary stays small.
MOST_CALLS = 1000
# The length of the key's id and the sign after it. Only hashes that begin alike can be compared.
SCHEME_LETTERS = 5
# The columns that are made from fingerprints, and so are deleted with the spans.
DETAIL_COLUMNS = ("actions", "action_arguments", "request_hash", "waste")


def find_actions(run: Run) -> list[Call]:
    """List a run's tool calls, and the model calls that were followed by none, in order."""
    calls = [call for call in run.calls if call.kind != "llm" or _is_in_the_loop(call)]
    return [
        call
        for call, following in zip_longest(calls, calls[1:])
        if call.kind != "llm" or following is None or following.kind == "llm"
    ]


def add_actions(row: RunRow, run: Run) -> None:
    if len(run.calls) > MOST_CALLS or row.detail == "bare":
        return
    actions = find_actions(run)
    row.actions = "\n".join([_line(call) for call in actions])
    row.action_arguments = "\n".join([_arguments(call) for call in actions])
    row.request_hash = _request_hash(run)
    made = [(call.name, str(given)) for call in actions if (given := call.attributes.get(attrs.TOOL_ARGUMENTS))]
    row.repeated_calls = len(made) - len(set(made))


def _is_in_the_loop(call: Call) -> bool:
    attributes = call.attributes
    return not (call.failed or attributes.get(attrs.OPERATION) == "embeddings" or as_flag(attributes.get(attrs.HELPER)))


def _line(call: Call) -> str:
    if call.kind == "llm":
        return REPLY
    return _side_effect(call) + (FAILED if call.failed else SUCCEEDED) + call.name.replace("\n", " ")


def _side_effect(call: Call) -> str:
    declared = call.attributes.get(attrs.SIDE_EFFECT)
    if declared in ("read", "write"):
        return READ if declared == "read" else WRITE
    is_read_only = call.kind == "retrieval" or as_flag(call.attributes.get(attrs.READ_ONLY))
    if is_read_only is None:
        return UNDECLARED
    return READ if is_read_only else WRITE


def _arguments(call: Call) -> str:
    if call.kind == "llm":
        return ""
    if is_prefix(hashes := call.attributes.get(attrs.ARGUMENT_HASHES)):
        return str(hashes)
    # An earlier release kept only the fingerprint of all the arguments, which then count as one.
    parts = str(call.attributes.get(attrs.TOOL_ARGUMENTS)).split(":")
    if len(parts) == 3 and parts[0] == "fp":
        return f"{parts[1]}={'0' * NAME_LETTERS}{parts[2][: ARGUMENT_LETTERS - NAME_LETTERS]}"
    return ""


def _request_hash(run: Run) -> str | None:
    """The fingerprint of the request that the run states, or else of its first prompt."""
    first = next((call.attributes for call in run.calls if call.kind == "llm" and _is_in_the_loop(call)), {})
    stated = run.outcome.head.attributes.get(attrs.REQUEST)
    return as_text(stated or first.get(attrs.REQUEST_HASH) or first.get(attrs.INPUT_MESSAGES))
