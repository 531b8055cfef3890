from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, get_args

from msgspec import Struct

from spanbook.analysis.calls import Call
from spanbook.analysis.orphan_tool_calls import Orphan
from spanbook.analysis.run import Run
from spanbook.model import attrs
from spanbook.model.values import as_count
from spanbook.pricing.pricer import Pricer

if TYPE_CHECKING:
    from spanbook.analysis.rows import CallRow

Severity = Literal["high", "medium", "low"]
_GRAVEST_FIRST = get_args(Severity)

# A finding points at this many spans at most. Its fact gives the true count.
_MAX_SPANS = 100


class Finding(Struct, omit_defaults=True, gc=False):
    code: str
    severity: Severity
    fact: str
    spans: list[str]
    hypothesis: str | None = None
    # Whether an exact detector had to go by an inference this time.
    inferred: bool = False


class Evidence(Struct, gc=False):
    """What the detectors are given: a run, and the calls that it owns in order of their start."""

    run: Run
    pricer: Pricer
    calls: list[Call]
    model_calls: list[Call]
    tool_calls: list[Call]
    rows: "list[CallRow]"
    orphans: list[Orphan]
    # Detectors add the times at which their answer changes if nothing more arrives.
    review_times: list[int] = []
    # The gaps in the record, and the codes of the detectors that failed.
    unchecked: list[str] = []


def gravest_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(finding.severity))


def span_ids(ids: Iterable[str | Call]) -> list[str]:
    return list(dict.fromkeys(each if isinstance(each, str) else each.span.span_id for each in ids))[:_MAX_SPANS]


def by_lane(calls: list[Call]) -> Iterable[list[Call]]:
    """Group calls by agent, and by conversation where wire capture showed one.

    In AutoGen's teams each turn is an agent span, so one conversation goes on through many lanes.
    """
    lanes: dict[tuple[int | None, int | None], list[Call]] = {}
    conversations: dict[int, int | None] = {}
    for call in calls:
        if attrs.TOOL_CONVERSATION in call.attributes:
            conversations[call.lane] = as_count(call.attributes[attrs.TOOL_CONVERSATION])
        conversation = conversations.get(call.lane)
        spans_turns = conversation is not None and call.attributes.get(attrs.FRAMEWORK) == "autogen"
        lanes.setdefault((None if spans_turns else call.lane, conversation), []).append(call)
    return lanes.values()
