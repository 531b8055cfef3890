"""The runs that an incident touched, beside the runs before it: their cost, and a new release or model."""

from collections import Counter
from typing import NamedTuple

from spanbook.features.incidents.detection import LEAST_AFFECTED, Signal
from spanbook.features.incidents.metrics import SPEND_SHARE
from spanbook.features.incidents.results import Handover, WeightedExtent
from spanbook.features.incidents.scopes import RELEASE
from spanbook.features.incidents.traffic import Traffic
from spanbook.model.records import HOUR, NANOS_PER_DOLLAR

# A model is new if it has more than the first share of the touched runs, and had less than the second before.
_MOST, _FEW = 0.6, 0.25


class _Group(NamedTuple):
    is_touched: bool
    is_before: bool
    is_in_scope: bool
    service: str | None
    release: str | None
    model: str | None
    runs: int
    priced: int
    cost_nanos: int
    first_ns: int
    # With the runs that senders' sampling left out.
    weighted_runs: float
    weighted_nanos: float


class TouchedRuns:
    def __init__(self, traffic: Traffic, lead: Signal, start_ns: int, end_ns: int) -> None:
        self._lead, self._start_ns, table = lead, start_ns, lead.metric.table
        self._is_of_release = lead.scope is not None and lead.scope.dimension == RELEASE
        # A new release has no earlier runs of its own.
        own = lead.scope.sql(traffic, table) if lead.scope and table == "runs" and not self._is_of_release else "true"
        touched = f"start_ns >= {start_ns} AND coalesce({lead.affected_sql(traffic)}, false)"
        if table != "runs":
            touched = (
                f"run IN (SELECT run FROM {traffic.source(table, start_ns, end_ns)} AND {lead.affected_sql(traffic)})"
            )
        rows = f"""SELECT {touched} AS is_touched, start_ns < {start_ns} AS is_before, {own} AS is_in_scope,
            service, release, model, cost_nanos, start_ns, weight
            FROM {traffic.source("runs", start_ns - traffic.lookback_ns, end_ns)}"""
        found = traffic.ask(f"""SELECT is_touched, is_before, is_in_scope, service, release, model, count(*),
            count(cost_nanos), coalesce(sum(cost_nanos), 0), min(start_ns), sum(weight),
            coalesce(sum(weight * cost_nanos), 0) FROM ({rows}) AS marked GROUP BY ALL""")
        self._groups = sorted(map(_Group._make, found), key=lambda each: each.first_ns)
        self._touched = [each for each in self._groups if each.is_touched]
        self._before = [each for each in self._groups if each.is_before and each.is_in_scope and not each.is_touched]
        self.count = sum(each.runs for each in self._touched)
        self.cost_usd = _usd(self._touched) if _priced(self._touched) else None

    def weighted(self) -> WeightedExtent | None:
        """Estimate the runs and their cost in all the traffic, if senders kept only a sample."""
        if (runs := round(sum(each.weighted_runs for each in self._touched))) == self.count:
            return None
        cost_usd = round(sum(each.weighted_nanos for each in self._touched)) / NANOS_PER_DOLLAR
        return WeightedExtent(runs, None if self.cost_usd is None else cost_usd)

    def extra_usd(self) -> float | None:
        """Estimate what the runs cost beyond the usual, where the earlier runs are a fair measure of that."""
        metric = self._lead.metric
        if self.cost_usd is None:
            return None
        if metric is SPEND_SHARE:
            usual, during = self.spend_shares()
            return round(self.cost_usd * (1 - usual * (1 - during) / max(during * (1 - usual), 1e-9)), 9)
        if metric.table != "runs" or (metric.is_rate and metric.name != "cache_hits") or not _priced(self._before):
            return None
        return round(self.cost_usd - _usd(self._before) / _priced(self._before) * _priced(self._touched), 9)

    def spend_shares(self) -> tuple[float, float]:
        """Return the scope's share of the cost, or else of the runs, before and during."""

        def share(own: list[_Group], is_before: bool) -> float:
            part, whole = (
                sum(each.weighted_runs if self.cost_usd is None else each.weighted_nanos for each in groups)
                for groups in (own, [each for each in self._groups if each.is_before == is_before])
            )
            return part / max(whole, 1)

        return share(self._before, True), share(self._touched, False)

    def new_release(self) -> Handover | None:
        """Name the release that most of the touched runs have, if it arrived at about the start."""
        releases = Counter[tuple[str | None, str | None]]()
        for each in self._touched:
            releases[each.service, each.release] += each.runs
        # A later release may have more of the runs, so each is tried.
        for (service, release), runs in releases.most_common():
            earlier = [each for each in self._groups if each.service == service and each.is_before and each.release]
            others = list(dict.fromkeys(each.release for each in earlier if each.release != release))
            first_ns = self.first_of(service, release)
            is_new = (
                first_ns > self._start_ns - HOUR
                or sum(each.runs for each in earlier if each.release == release) < LEAST_AFFECTED
            )
            coincides = is_new and first_ns < self._start_ns + HOUR and runs >= LEAST_AFFECTED
            if release and others and (base := others[-1]) and (coincides or self._is_of_release):
                return Handover(base, release, service)
        return None

    def first_of(self, service: str | None, release: str | None) -> int:
        return next(each.first_ns for each in self._groups if (each.service, each.release) == (service, release))

    def new_model(self) -> str | None:
        """Name the model that most of the touched runs have, if few had it before."""
        before, during = (_shares_by_model(groups) for groups in (self._before, self._touched))
        return next(
            (name for name, share in during.items() if before and share > _MOST and before.get(name, 0) < _FEW), None
        )


def _shares_by_model(groups: list[_Group]) -> dict[str, float]:
    runs = Counter[str]()
    for each in groups:
        runs.update({each.model: each.runs} if each.model else {})
    return {name: count / runs.total() for name, count in runs.items()}


def _priced(groups: list[_Group]) -> int:
    return sum(each.priced for each in groups)


def _usd(groups: list[_Group]) -> float:
    return sum(each.cost_nanos for each in groups) / NANOS_PER_DOLLAR
