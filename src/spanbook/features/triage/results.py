"""What `triage` answers."""

from msgspec import Struct

# From this suspicion on, a run without a verdict is a suspect.
SUSPECT = 0.5


class AgentQuality(Struct, kw_only=True):
    agent: str
    # Whether its runs are ranked.
    can_tell: bool
    # Cross-validated, with folds by scenario. Null without enough verdicts.
    auroc: float | None = None
    interval: tuple[float, float] | None = None
    # The same for each kind of evidence alone.
    evidence: dict[str, float] = {}
    judged: int
    failed: int
    # Its runs that have another run of their task.
    repeated: int
    summary: str


class Quality(AgentQuality, kw_only=True):
    """That of the ranked agent with the most runs, and then that of each of the largest agents."""

    agents: list[AgentQuality] = []


class Mode(Struct):
    kind: str
    tool: str | None
    runs: int
    examples: list[str]


class TriagedRun(Struct, kw_only=True):
    run: str
    # From 0 to 1, or null where triage cannot tell. It is never a verdict.
    suspicion: float | None
    basis: str | None
    verdict: str | None
    scenario: str | None
    kind: str | None
    tool: str | None
    why: str
    # The first action that differs, and the index of its message in an imported transcript.
    span: str | None
    message: int | None
    # Its nearest passing run or, without one, a run that did what most did.
    compared_with: str | None


class Triage(Struct):
    runs: list[TriagedRun]
    total: int
    modes: list[Mode]
    quality: Quality
    # The tools that were taken for writes by their names alone.
    guessed_writes: list[str]
    notes: list[str]
