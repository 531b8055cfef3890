"""The overview's cards: each has one figure, its chart over time, and a link to its runs."""

from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo
from typing import Any

from msgspec import Struct

from spanbook.features.overview.overview import Headlines, Overview, Point
from spanbook.features.shared import formatting
from spanbook.features.shared.charts import Chart, Datum, axis_dollars, chart, time_ticks
from spanbook.features.shared.figures import ratio
from spanbook.features.shared.labels import NO_VALUE
from spanbook.features.shared.metrics import RunGroup
from spanbook.features.shared.scores import SCORE_PREFIX, commonest_scores
from spanbook.features.stats import wording
from spanbook.model.wording import counted, shortened

# The commonest scores get a chart, and a column among the slices and releases.
CHARTED_SCORES = 3
_UNDATED = "These runs have no dates."

# Gives the lines of a point's tooltip.
_Tip = Callable[[Point], Sequence[str]]


class Headline(Struct):
    title: str
    # How the figure is taken, such as p95.
    subject: str
    figure: str | None
    remark: str
    chart: Chart | None
    url: str
    # Why there is no chart, if there is none.
    absence: str = _UNDATED
    legend: Sequence[str] = ()
    # Counts to show in place of the remark, each with the address of its runs.
    counts: Sequence[tuple[str, str]] = ()


class HeadlineBuilder:
    def __init__(
        self, result: Overview, zone: tzinfo | None, runs_of: Callable[..., str], bands: list[tuple[float, float]]
    ) -> None:
        """`runs_of` gives the address of the runs with some filters, and `bands` are the periods of incidents."""
        self._result, self._total = result, result.total
        self._zone, self._runs_of, self._bands = zone, runs_of, bands
        self._texts = wording.headlines(result.total)

    def all(self) -> list[Headline]:
        return [
            self._cost_per_success(),
            self._success_rate() if self._total.success.judged else self._abnormal_stops(),
            self._latency(),
            self._cost_per_run(),
            self._model_errors(),
            self._guard_hits(),
            self._runs(),
            *map(self._score, commonest_scores([self._total.scores])[:CHARTED_SCORES]),
        ]

    def _cost_per_success(self) -> Headline:
        total, success = self._total, self._total.success
        if success.judged:
            absence = "No cost is known." if success.passed else "No run passed."
        else:
            absence = "No run has a verdict. Give one on a run's page, or with `spanbook score`."
        return Headline(
            "Cost per success",
            "all cost / passes",
            self._texts["cost per success"] if success.passed else None,
            f"{formatting.cost(total.cost, total.tokens)} in all · {success.passed:,} passed",
            self._cost_chart("cost_per_success_usd", _tip_with("cost per success", "passed"), "accent"),
            self._runs_of(sort="costliest"),
            absence,
        )

    def _success_rate(self) -> Headline:
        success = self._total.success
        verdicts = (
            (success.passed, "passed", "pass"),
            (success.judged - success.passed, "failed", "fail"),
            (success.unjudged, "unjudged", NO_VALUE),
        )
        return Headline(
            "Success rate",
            "of judged runs",
            formatting.percent(success.passed / success.judged),
            "",
            self._rate_chart(lambda point: point.metrics.success.rate, _tip_with("passed"), "good"),
            self._runs_of(has="verdict"),
            counts=[(f"{count:,} {word}", self._runs_of(verdict=verdict)) for count, word, verdict in verdicts],
        )

    def _abnormal_stops(self) -> Headline:
        total, findings = self._total, self._result.findings
        abnormal = findings["abnormal_stop"].count if "abnormal_stop" in findings else 0
        is_known = total.stop_reasons.keys() != {"unknown"}
        return Headline(
            "Abnormal stops",
            "share of runs",
            formatting.percent(abnormal / total.runs) if is_known else None,
            f"{abnormal:,} of {counted(total.runs, 'run')} · no run has a verdict",
            self._rate_chart(
                lambda point: point.abnormal_stops / point.metrics.runs,
                lambda point: [f"stopped abnormally: {point.abnormal_stops:,}"],
                "bad",
            ),
            self._runs_of(finding="abnormal_stop"),
            _UNDATED if is_known else "No run has a verdict or a known stop reason.",
        )

    def _latency(self) -> Headline:
        latency = self._total.latency_ms
        return Headline(
            "Latency",
            "p95",
            formatting.duration(latency.p95) if latency.n else None,
            _latency_remark(self._total),
            self._chart(
                lambda point: [point.metrics.latency_ms.p50, point.metrics.latency_ms.p95],
                _tip_with("latency p50", "latency p95"),
                ["soft", "tool"],
                formatting.duration,
                is_time=True,
                sort="slowest",
            ),
            self._runs_of(has="end", sort="slowest"),
            "No run has a known duration.",
            ["p50", "p95"],
        )

    def _cost_per_run(self) -> Headline:
        remark = f"{self._texts['tokens per run']} tokens per run"
        if cached := self._total.tokens.cache_hit_rate:
            remark += f" · {formatting.percent(cached)} from cache"
        return Headline(
            "Cost per run",
            "mean",
            None if self._total.cost_per_run_usd is None else self._texts["cost per run"],
            remark,
            self._cost_chart("cost_per_run_usd", _tip_with("cost per run", "tokens per run"), "llm"),
            self._runs_of(has="cost", sort="costliest"),
            "No run has a known cost.",
        )

    def _model_errors(self) -> Headline:
        def failed(group: RunGroup | Headlines) -> str:
            return f"{group.llm_errors:,} of {counted(group.llm_calls, 'model call')}"

        total = self._total
        return Headline(
            "Model errors",
            "share of calls",
            formatting.percent(total.llm_errors / total.llm_calls) if total.llm_calls else None,
            f"{failed(total)}, after any retries",
            self._rate_chart(
                lambda point: ratio(point.metrics.llm_errors, point.metrics.llm_calls),
                lambda point: [f"{failed(point.metrics)} failed"],
                "bad",
                "llm_errors",
            ),
            self._runs_of(sort="llm_errors"),
            _UNDATED if total.llm_calls else "No model call was captured.",
        )

    def _guard_hits(self) -> Headline:
        guards, tip = self._total.guard_triggers, _tip_with("runs that hit a guard")
        return Headline(
            "Guard hits",
            "share of guarded runs",
            None if guards.rate is None else formatting.percent(guards.rate),
            f"{guards.count:,} of {counted(guards.of, 'run')} with a guard",
            self._rate_chart(lambda point: point.metrics.guard_triggers.rate, tip, "wait", "guarded"),
            self._runs_of(has="guard_hit", sort="guarded"),
            "No run had a guard. `spanbook.guard()` records one.",
        )

    def _runs(self) -> Headline:
        total = self._total
        return Headline(
            "Runs",
            f"per {self._result.period}" if self._result.points else "in all",
            formatting.count(total.runs),
            f"{counted(total.llm_calls, 'model call')} · {counted(total.tool_calls, 'tool call')}",
            self._chart(
                lambda point: [point.abnormal_stops, point.metrics.runs - point.abnormal_stops],
                lambda point: [f"{reason}: {count:,}" for reason, count in point.stop_reasons.items()],
                ["bad", "soft"],
                lambda value: f"{value:,.0f}",
                stacked=True,
            ),
            self._runs_of(),
            legend=["abnormal stop", "other"],
        )

    def _score(self, name: str) -> Headline:
        """Chart a score's mean or, if it has no numbers, the share of its commonest label."""
        whole, lowest_first = self._total.scores[name], f"{SCORE_PREFIX}{name}:asc"
        label = next(iter(whole.labels)) if whole.mean is None else None
        say = formatting.score if label is None else formatting.percent

        def value(group: RunGroup | Headlines) -> float | None:
            if (summary := group.scores.get(name)) is None:
                return None
            return summary.mean if label is None else summary.labels.get(label, 0) / summary.n

        def tip(point: Point) -> list[str]:
            summary = point.metrics.scores.get(name)
            return [wording.score(summary, point.metrics.runs) if summary else "not scored"]

        is_negative = any((value(point.metrics) or 0) < 0 for point in self._result.points)
        drawn = self._chart(lambda point: [value(point.metrics)], tip, ["accent"], say, lowest_first)
        return Headline(
            shortened(name, 40),
            "mean score" if label is None else f"share of {shortened(label, 24)}",
            say(value(self._total) or 0),
            f"{whole.n:,} of {counted(self._total.runs, 'run')} scored",
            None if is_negative else drawn,
            self._runs_of(sort=lowest_first),
            "A mean below zero is not charted." if is_negative else _UNDATED,
        )

    def _rate_chart(
        self, rate: Callable[[Point], float | None], tip: _Tip, colour: str, sort: str | None = None
    ) -> Chart | None:
        return self._chart(lambda point: [rate(point)], tip, [colour], formatting.percent, sort, most=1)

    def _cost_chart(self, field: str, tip: _Tip, colour: str) -> Chart | None:
        return self._chart(lambda point: [getattr(point.metrics, field)], tip, [colour], axis_dollars, "costliest")

    def _chart(
        self,
        values: Callable[[Point], Sequence[float | None]],
        tip: _Tip,
        series: Sequence[str],
        say: Callable[[float], str],
        sort: str | None = None,
        **style: Any,
    ) -> Chart | None:
        """Chart some values over time. Each point links to its runs, in the order `sort`."""
        result, points = self._result, self._result.points
        if not points:
            return None
        by_day = result.period in ("day", "week", "month")
        ticks = time_ticks(points[0].since, points[-1].until, self._zone, by_day=by_day)
        flags = [(each.first_run_started.timestamp(), each.name) for each in result.releases if each.first_run_started]
        data = [
            Datum(
                point.since.timestamp(),
                point.until.timestamp(),
                values(point),
                [f"{_when(point.since, self._zone, by_day)} · {counted(point.metrics.runs, 'run')}", *tip(point)],
                self._runs_of(since=point.since, until=point.until, sort=sort),
            )
            for point in points
        ]
        return chart(data, series, say, ticks=ticks, flags=flags, bands=self._bands, **style)


def _tip_with(*labels: str) -> _Tip:
    """Make a tooltip of these figures of `wording.headlines`."""

    def tip(point: Point) -> list[str]:
        texts = wording.headlines(point.metrics)
        return [f"{label}: {texts[label] or formatting.UNKNOWN}" for label in labels]

    return tip


def _latency_remark(total: RunGroup) -> str:
    latency = total.latency_ms
    if not latency.n:
        return "n=0"
    name, tail = ("max", latency.max) if latency.p99 is None else ("p99", latency.p99)
    return f"p50 {formatting.duration(latency.p50)} · {name} {formatting.duration(tail)} · n={latency.n:,}"


def _when(moment: datetime, zone: tzinfo | None, by_day: bool) -> str:
    local = moment.astimezone(zone)
    return local.date().isoformat() if by_day else local.isoformat(" ", "minutes")
