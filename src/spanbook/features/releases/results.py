"""What `compare` and `diagnose` answer. docs/diagnosis.schema.json is made from these."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from spanbook.features.conversations.text_changes import TextChange
from spanbook.features.evaluators.summary import EvaluatorAgreement
from spanbook.features.releases.deployments import Extent
from spanbook.features.releases.score_results import Flipped, ScoreChange
from spanbook.features.releases.tasks import Task
from spanbook.features.shared.figures import Percentiles
from spanbook.features.shared.metrics import Success
from spanbook.features.triage.results import NewMode

Status = Literal["worse", "better", "same"]
Basis = Literal["significant", "structural", "part", "mix"]
Role = Literal["supporting", "counter"]
Conclusion = Literal["no_regression", "likely", "confirmed", "inconclusive"]


class Figures(Struct):
    """The exact figures of all the runs of one side."""

    runs: int
    success: Success
    latency_ms: Percentiles
    cost_per_run_usd: float | None
    # Whether that is a lower bound: a call lacks usage, or records were lost.
    cost_at_least: bool
    usage_coverage: float | None
    steps_per_run: float | None
    retry_amplification: float | None
    completeness: float | None


class Change(Struct):
    """One metric's mean per run, with the traffic mix held still unless the basis is `mix`.

    Times are milliseconds and costs dollars.
    """

    metric: str
    status: Status
    # Why it counts as worse.
    basis: Basis | None
    base: float
    new: float
    base_n: int
    new_n: int
    # Relative to the baseline or, for a rate, a difference. Null if the baseline is zero.
    change: float | None
    interval: tuple[float, float] | None
    # The least change that would have been seen four times in five.
    detectable: float | None
    # Neither worse nor better beyond chance, but too far from the baseline to be taken for the same.
    unclear: bool = False


class SliceComparison(Struct):
    # Null for all the runs.
    slice: str | None
    status: Status | Literal["not_comparable"]
    base: Figures | None
    new: Figures | None
    changes: list[Change]


class Share(Struct):
    """A slice's part of the traffic."""

    slice: str
    base: float
    new: float


class Mix(Struct):
    # The metrics that the change of mix alone makes worse.
    changes: list[Change]
    shares: list[Share]


class OtherDeployment(Struct):
    """Another service or environment that ran on both sides, and was compared by itself."""

    service: str | None
    environment: str | None
    status: Status | Literal["not_comparable"]
    base_runs: int
    new_runs: int
    summary: str


class Comparison(Struct):
    """The comparison of one service in one environment: one that got worse if any did, and production first."""

    summary: str
    regression: bool
    base: Extent
    new: Extent
    environment: str | None
    # Whether runs were paired by scenario.
    paired: bool
    # How many runs the tests looked at, if those were a sample.
    sampled_runs: int | None
    # The confidence of each interval, raised for the number of comparisons.
    confidence: float
    affected_slices: list[str]
    overall: SliceComparison
    slices: list[SliceComparison]
    mix: Mix
    unknowns: list[str]
    service: str | None = None
    # The filters that were given, each as NAME=VALUE.
    filters: list[str] = []
    others: list[OtherDeployment] = []
    scores: list[ScoreChange] = []
    flipped: Flipped = msgspec.field(default_factory=Flipped)
    # `inconclusive` if nothing is worse, but the runs could not have shown it.
    status: Status | Literal["inconclusive"] = "same"
    # How the evaluators that gave the scores agree with the verdicts of people, on any runs of the store.
    evaluators: list[EvaluatorAgreement] = []
    # The failure modes that only the new side has. A diagnosis does not look for them, and has null.
    new_modes: list[NewMode] | None = None


class Candidate(Struct):
    # Null for changes that no factor can be blamed for.
    factor: str | None
    # What the records show to have changed. Empty if nothing did.
    changes: list[str]


class Outcome(Struct):
    """What an ablation leaves of one symptom, in the units of a Change."""

    slice: str | None
    metric: str
    base: float
    new: float
    # Null if it cannot be told.
    ablated: float | None
    cleared: bool


class Ablation(Struct):
    factor: str
    kind: Literal["estimated", "executed"]
    # Whether it clears every symptom.
    clears: bool
    symptoms: list[Outcome]
    # How many runs were executed.
    runs: int | None = None


class Evidence(Struct):
    run: str
    role: Role
    slice: str
    scenario: str | None
    fact: str


class Completeness(Struct):
    """The share of runs whose telemetry is whole, on the less complete side."""

    overall: float
    affected_slices: float | None


class Diagnosis(Struct):
    id: str
    conclusion: Conclusion
    root_cause: str | None
    summary: str
    affected_slices: list[str]
    # The zone in which the reports print their times. Those here are UTC.
    zone: str
    comparison: Comparison
    candidates: list[Candidate]
    ablations: list[Ablation]
    supporting_runs: list[str]
    counter_runs: list[str]
    evidence: list[Evidence]
    completeness: Completeness
    unknowns: list[str]
    actions: list[str]
    tasks: list[Task]
    # What changed in the prompt, if its text was kept. Report files leave it out.
    prompt_changes: list[TextChange] = []


def diagnosis_schema() -> dict[str, Any]:
    def when(conclusions: list[str], **properties: Any) -> dict[str, Any]:
        return {"if": {"properties": {"conclusion": {"enum": conclusions}}}, "then": {"properties": properties}}

    some = {"minItems": 1}
    executed = {"properties": {"kind": {"const": "executed"}, "clears": {"const": True}}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(Diagnosis),
        "allOf": [
            when(["no_regression", "inconclusive"], root_cause={"type": "null"}),
            when(["likely", "confirmed"], root_cause={"type": "string"}, supporting_runs=some),
            when(["confirmed"], counter_runs=some, ablations={"contains": executed, "maxContains": 1}),
        ],
    }
