"""What a comparison says of scores, and of single cases."""

from typing import Literal

from msgspec import Struct

from spanbook.features.releases.score_directions import Better

ScoreStatus = Literal["worse", "better", "changed", "same", "not_comparable"]


class ScoreChange(Struct, kw_only=True):
    """The mean of a score, or the share of runs with one of its labels. Runs without the score are in neither."""

    name: str
    label: str | None
    # Null for all the runs. A slice is listed only if the score moved in it.
    slice: str | None
    # `changed` is a move beyond chance of a score that has no better direction, or no known one.
    status: ScoreStatus = "not_comparable"
    # Whether it fails the comparison: it is worse, or it is a number of unknown direction that fell.
    regression: bool = False
    base: float | None = None
    new: float | None = None
    base_n: int = 0
    new_n: int = 0
    # A difference, on the score's own scale.
    change: float | None = None
    interval: tuple[float, float] | None = None
    # It moved far, but not beyond chance.
    unclear: bool = False
    # Whether every value is 0 or 1.
    is_rate: bool
    paired: bool = False
    better: Better | None
    better_from: Literal["declared", "labels", "name"] | None
    # The share of a side's runs that have the score. Null for a slice.
    base_coverage: float | None = None
    new_coverage: float | None = None
    # Of the evaluator that gave it, if one did.
    base_versions: list[str] = []
    new_versions: list[str] = []
    # Those that moved furthest the same way.
    scenarios: list[str] = []

    @property
    def is_unsettled(self) -> bool:
        """Whether it moved, or may have, in a way that is not known to be harmless."""
        return self.better != "neither" and (self.unclear or self.status == "changed")

    @property
    def title(self) -> str:
        return self.name if self.label is None else f"{self.name}={self.label}"


class Attempts(Struct):
    """One side's runs of a case."""

    runs: int
    passed: int
    judged: int
    # Means over the runs that have the figure.
    cost_usd: float | None
    duration_ms: float | None
    # The run that stands for them, and the start of its answer if that was kept.
    run: str
    answer: str | None = None
    # The mean of each number, and the commonest label.
    scores: dict[str, float | str] = {}


class ComparedCase(Struct):
    scenario: str
    slice: str | None
    base: Attempts
    new: Attempts
    request: str | None = None


class PassK(Struct):
    """The chance that k attempts at a case all pass, over the cases with that many on both sides."""

    k: int
    base: float
    new: float
    cases: int


class Flipped(Struct, kw_only=True):
    """The comparison by case. A case is a scenario that both sides ran."""

    # Those with verdicts on both sides, and how many of them are of each kind. The lists below may be a part.
    cases: int = 0
    counts: dict[str, int] = {}
    fixed: list[ComparedCase] = []
    broken: list[ComparedCase] = []
    # Neither of those, and a side has both passes and failures.
    flaky: list[ComparedCase] = []
    # Of no kind above, but among those whose scores moved most.
    rescored: list[ComparedCase] = []
    # The chance that this many cases would break if the sides were alike, by an exact paired test.
    p_value: float | None = None
    # Whether that is small enough to fail the comparison.
    regression: bool = False
    pass_k: list[PassK] = []
