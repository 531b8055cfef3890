"""The parameters that several operations share."""

import re
from collections.abc import Iterable
from datetime import tzinfo
from typing import Annotated

from msgspec import Meta, structs

from spanbook.errors import SpanbookError
from spanbook.features.shared.filters import FILTER_CHOICES, RunFilter, parse_filter
from spanbook.features.shared.operation import Query, R
from spanbook.features.shared.time_zones import parse_zone
from spanbook.settings import Settings

FILTER_HELP = {
    "name": "the run's name",
    "service": "the service that made it",
    "release": "that service's version",
    "environment": "where it was deployed",
    "slice": "the kind of work that it declared",
    "scenario": "the test case that it ran",
    "session": "its conversation, or the id of a run that has none",
    "task": "the task that it attempted",
    "model": "its main model; for usage, the model of each call",
    "stop_reason": "how it stopped",
    "verdict": "how it was judged",
    "user": "its user's id",
    "finding": "the code of one of its findings, such as spinning",
    "search": "the start of its id, or part of its name, a label or a model",
    "telemetry": "what its record lacks",
    "has": "what it has",
    "ablation": "whether an ablation made it",
}
STORED_RUN = "a run id, its prefix, or `last`"
TIME = "a date, a month, an ISO time, or an age such as 90m, 12h or 7d"
UNTIL = f"{TIME}. A date is included whole; a time is left out"
WHERE = "any attribute of the run, or any field that can be grouped by, such as project, tool or week; - means none"
SIDE = "a release, or a time window such as 2027-01-01..2027-01-08, 14d..7d or 7d.."

Texts = str | list[str]
Reference = Annotated[str, Meta(min_length=1, description=STORED_RUN)]
Limit = Annotated[int, Meta(ge=1, le=10**12, description="the most to list")]
Offset = Annotated[int, Meta(ge=0, le=10**12, description="how many to leave out first")]
Time = Annotated[str, Meta(description=TIME)]
Zone = Annotated[str, Meta(description="The zone of days and of times without an offset, such as Asia/Taipei")]
Attributes = Annotated[Texts, Meta(description=f"NAME=VALUE: {WHERE}")]


def one_of(choices: Iterable[str], description: str | None = None) -> Meta:
    """For the schema alone. The query refuses another value, and names the choices."""
    return Meta(description=description, extra_json_schema={"enum": list(choices)})


def about(label: str) -> Meta:
    choices = FILTER_CHOICES.get(label)
    return one_of(choices, FILTER_HELP[label]) if choices else Meta(description=FILTER_HELP[label])


class Timed(Query[R], kw_only=True, frozen=True):
    since: Time | None = None
    until: Annotated[str, Meta(description=UNTIL)] | None = None
    tz: Zone | None = None

    def zone(self) -> tzinfo | None:
        return None if self.tz is None else parse_zone(self.tz)


class Filtered(Timed[R], kw_only=True, frozen=True):
    """Covers only the runs that match."""

    name: Annotated[str, about("name")] | None = None
    service: Annotated[str, about("service")] | None = None
    release: Annotated[str, about("release")] | None = None
    environment: Annotated[str, about("environment")] | None = None
    model: Annotated[str, about("model")] | None = None
    where: Attributes | None = None

    def run_filter(self, settings: Settings) -> RunFilter:
        return parse_filter(structs.asdict(self), settings, self.zone(), _listed(self.where or []))


class FilteredByWork(Filtered[R], kw_only=True, frozen=True):
    """Choosing runs by how they went would hide the very change that a comparison looks for."""

    slice: Annotated[str, about("slice")] | None = None
    scenario: Annotated[str, about("scenario")] | None = None


class FilteredByAnything(FilteredByWork[R], kw_only=True, frozen=True):
    session: Annotated[str, about("session")] | None = None
    task: Annotated[str, about("task")] | None = None
    user: Annotated[str, about("user")] | None = None
    stop_reason: Annotated[str, about("stop_reason")] | None = None
    verdict: Annotated[str, about("verdict")] | None = None
    finding: Annotated[str, about("finding")] | None = None
    search: Annotated[str, about("search")] | None = None
    telemetry: Annotated[str, about("telemetry")] | None = None
    has: Annotated[str, about("has")] | None = None
    ablation: Annotated[str, about("ablation")] | None = None


def field_names(given: Texts) -> list[str]:
    """Each text may hold several, with commas between."""
    return [name.strip() for text in _listed(given) for name in text.split(",") if name.strip()]


def parse_milliseconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m)", text.strip())):
        raise SpanbookError(f"{text!r} is not a time such as 800ms, 2.5s or 3m")
    return float(match[1]) * {"ms": 1, "s": 1000, "m": 60_000}[match[2]]


def _listed(given: Texts) -> list[str]:
    return [given] if isinstance(given, str) else given
