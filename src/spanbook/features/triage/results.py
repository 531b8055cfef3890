"""What `triage` answers."""

from datetime import datetime

from msgspec import Struct

from spanbook.features.shared.figures import Cost, Tokens

# From this suspicion on, a run without a verdict is a suspect.
SUSPECT = 0.5
# The mode of the failed and suspect runs that have no error, no finding and no run to be compared with.
UNEXPLAINED = "unexplained"
# The commonest so many are listed.
MOST_MODES = 100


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


class ModeInRelease(Struct):
    release: str
    runs: int
    # The release's runs in which the mode could have been seen.
    of: int


class Mode(Struct, kw_only=True):
    id: str
    kind: str
    tool: str | None
    # For an error: its class and message, without what varies. Empty if it has neither.
    template: str | None
    runs: int
    # Those with the verdict `fail`.
    failed: int
    # Of the whole of its runs.
    tokens: Tokens
    cost: Cost
    # When its first and its last run started. Null if they have no times.
    first_seen: datetime | None
    last_seen: datetime | None
    # The latest releases, the oldest first.
    trend: list[ModeInRelease]
    # Its latest runs.
    examples: list[str]


class NewMode(Mode, kw_only=True):
    # The new runs, and the earlier ones, in which it could have been seen. With no earlier one, it may not be new.
    of: int
    absent_from: int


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
    # The ids of its failure modes.
    modes: list[str] = []


class Triage(Struct):
    runs: list[TriagedRun]
    total: int
    modes: list[Mode]
    quality: Quality
    # The tools that were taken for writes by their names alone.
    guessed_writes: list[str]
    notes: list[str]
