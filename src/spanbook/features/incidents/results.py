"""What a scan for incidents finds. docs/incidents.md describes each field."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

# The keys of `where` that say what went wrong, and not with whom.
CLASSES = ("error", "stop_reason", "finding")


class MetricChange(Struct):
    """How one metric moved during an incident."""

    metric: str
    summary: str
    usual: float
    during: float


class Handover(Struct):
    """The two releases to give to `diagnose`."""

    base: str
    new: str
    service: str | None = None


class WeightedExtent(Struct):
    """An estimate for all the traffic, of which senders kept only a sample."""

    runs: int
    cost_usd: float | None


class Incident(Struct, kw_only=True):
    id: str
    summary: str
    # The metric nearest the cause. `changes` has it first, and then the others that moved.
    metric: str
    start: datetime
    # Null while it lasts.
    end: datetime | None
    # The values at fault, by `host`, `tool`, `user`, `model`, `release`, `error`, `service` or an attribute's name.
    where: dict[str, str] = {}
    # The part of the whole change in the metric that those account for.
    share: float | None = None
    # The runs that it touched, what they cost, and how much of that is above the usual. Null if that is unknown.
    runs: int = 0
    cost_usd: float | None = None
    extra_usd: float | None = None
    weighted: WeightedExtent | None = None
    examples: list[str] = []
    changes: list[MetricChange] = []
    diagnose: Handover | None = None


class Incidents(Struct, kw_only=True):
    # `unknown` means that there was too little to tell, which is not `quiet`.
    status: Literal["incidents", "quiet", "unknown"]
    summary: str
    # Those that last come first, and then the latest.
    incidents: list[Incident] = []
    # The runs that were scanned, and their period.
    runs: int = 0
    since: datetime | None = None
    until: datetime | None = None
    # What could not be checked, and why.
    notes: list[str] = []
