"""A run and the run to compare it with, step by step, with the first difference marked."""

from typing import Any

from msgspec import Struct

from spanbook.analysis.actions import FAILED, REPLY
from spanbook.features.conversations.transcript import Transcript, read_transcript, runs_of, window
from spanbook.features.runs.listings import RunEntry
from spanbook.features.triage.candidates import Candidate
from spanbook.features.triage.places import read_actions
from spanbook.features.triage.ranking import Assessment, Ranking
from spanbook.features.triage.side_effects import tool_of
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

# Of a longer run, those around the difference are shown, or else its last.
_MOST_STEPS = 120


class Step(Struct, kw_only=True):
    """A message or, where no text was kept, an action."""

    role: str
    tool: str | None = None
    text: str | None = None
    arguments: Any = None
    failed: bool = False
    is_write: bool = False
    differs: bool = False


class Side(Struct):
    run: RunEntry
    steps: list[Step]
    # How many there are, of which `steps` may be a part.
    total: int
    # Why text is missing.
    notes: list[str]

    @property
    def differing(self) -> Step | None:
        return next((step for step in self.steps if step.differs), None)


def side_by_side(snapshot: Snapshot, settings: Settings, ranking: Ranking, assessed: Assessment) -> list[Side]:
    """Lay out a run and then, if it has one, the other."""
    comparison = ranking.compare(assessed)
    difference = comparison.difference if comparison else None
    sides = [_side(snapshot, settings, ranking, assessed.run, difference.action if difference else None)]
    if comparison:
        sides.append(_side(snapshot, settings, ranking, comparison.other, ranking.expected_action(comparison)))
    return sides


def _side(snapshot: Snapshot, settings: Settings, ranking: Ranking, run: Candidate, differing: int | None) -> Side:
    writes = ranking.writes.of(run)[0]
    said = read_transcript(snapshot, runs_of(snapshot, run.run, None), settings)
    actions = [
        Step(
            role="assistant" if line == REPLY else "tool",
            tool=None if line == REPLY else tool_of(line),
            failed=line[1:2] == FAILED,
            is_write=number in writes,
            differs=number == differing,
        )
        for number, line in enumerate(run.lines())
    ]
    steps = _with_text(snapshot, said, run, actions)
    # Text that was kept in part may lack the very call that differs.
    if not steps or (differing is not None and not any(step.differs for step in steps)):
        steps = actions
    marked = next((number for number, step in enumerate(steps) if step.differs), len(steps))
    first = max(0, min(marked - _MOST_STEPS // 2, len(steps) - _MOST_STEPS))
    return Side(said.runs[0], steps[first : first + _MOST_STEPS], len(steps), said.notes)


def _with_text(snapshot: Snapshot, said: Transcript, run: Candidate, actions: list[Step]) -> list[Step]:
    if not said.total:
        return []
    spans = {action.span: number for (_, number), action in read_actions(snapshot, [run.run]).items()}
    calls = {span: actions[number] for span, number in spans.items() if number < len(actions)}
    steps = []
    for message in window(snapshot, said, 0, said.total).messages:
        call = calls.get(message.span) if message.role == "tool" else None
        if message.text or message.role == "tool":
            steps.append(
                Step(
                    role=message.role,
                    tool=message.tool,
                    text=message.text,
                    arguments=message.arguments,
                    failed=message.failed,
                    is_write=call is not None and call.is_write,
                    differs=call is not None and call.differs,
                )
            )
    return steps
