"""Check a budget against what `usage` gives for the present day or month."""

from msgspec import structs

from spanbook.analysis.fields import NO_VALUE
from spanbook.features.alerts.context import Context, page_of
from spanbook.features.alerts.results import Alert, RuleState
from spanbook.features.alerts.rules import Budget
from spanbook.features.releases.measures import USAGE_NEEDED
from spanbook.features.releases.tasks import as_labels
from spanbook.features.shared import formatting
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.no_match import count_runs, notes_on_empty
from spanbook.features.shared.periods import calendar_ends, epoch_ns
from spanbook.features.shared.time_zones import zone_name
from spanbook.features.usage.operations import usage_fields
from spanbook.features.usage.usage import UsageGroup, UsageReport, usage
from spanbook.model.wording import counted, dollars


def check_budget(rule: Budget, context: Context) -> RuleState:
    if not count_runs(context.snapshot, scope := context.scope(rule)):
        return RuleState(
            rule.id, rule.kind, "unknown", " ".join(notes_on_empty(context.snapshot, scope)) or "no run is stored"
        )
    period = f"{moment(context.now_ns).astimezone(context.zone):{'%Y-%m-%d' if rule.per == 'day' else '%Y-%m'}}"
    since_ns, until_ns = map(epoch_ns, calendar_ends(rule.per, period, context.zone))
    scope = structs.replace(scope, since_ns=since_ns, until_ns=until_ns, ablation="no", experiment="no")
    report = usage(context.snapshot, by := usage_fields(rule.by), scope, context.zone)
    # Calls without a user, say, are nobody's, and not all one user's.
    groups = [group for group in report.groups if not by or any(group.by.values())]
    over = [group for group in groups if (group.cost.usd or 0) > rule.usd]
    when = f"{'on' if rule.per == 'day' else 'in'} {period} ({zone_name(context.zone)})"

    def spending(group: UsageGroup) -> str:
        who = ", ".join(f"{name} {value or NO_VALUE}" for name, value in group.by.items())
        spent = f"{formatting.cost(group.cost, group.tokens)} of a budget of {dollars(rule.usd)}"
        return f"{who} has spent {spent} {when}" if who else f"{spent} is spent {when}"

    def alert(group: UsageGroup) -> Alert:
        where = as_labels(rule.where) | {name: value or NO_VALUE for name, value in group.by.items()}
        page = page_of("/usage", where, by="model", since=period, until=period, tz=zone_name(context.zone))
        cause = "" if by or context.firing else _costliest_part(context, scope)
        return Alert(
            key=repr((period, *group.by.values())), summary=f"{spending(group)}.{cause}", page=page, where=where
        )

    if over:
        others = f"; also over it: {counted(len(over) - 1, 'other')}" if over[1:] else ""
        return RuleState(rule.id, rule.kind, "firing", spending(over[0]) + others, list(map(alert, over)))
    if doubt := _doubt(report, groups, by):
        return RuleState(rule.id, rule.kind, "unknown", f"{when}, {doubt}")
    detail = spending(groups[0]) if groups else f"nothing is spent {when}"
    if groups and by:
        detail += ", which is the most"
    return RuleState(rule.id, rule.kind, "ok", " ".join([f"{detail}.", *report.notes]) if report.notes else detail)


def _doubt(report: UsageReport, groups: list[UsageGroup], by: list[str]) -> str | None:
    """Say why spend that looks to be within the budget may not be."""
    if report.groups and not groups:
        return f"no call has a value for {', '.join(by)}"
    if report.sampled_runs:
        return "senders kept only a sample of the runs, so the whole cost is not known"
    coverage = report.total.tokens.coverage
    if coverage is not None and coverage < USAGE_NEEDED:
        return f"the usage of only {formatting.percent(coverage)} of the model calls is known"
    return None


def _costliest_part(context: Context, scope: RunFilter) -> str:
    report = usage(context.snapshot, ["service", "model"], scope, context.zone)
    top = report.groups[0]
    named = " and ".join(f"{name} {value}" for name, value in top.by.items() if value)
    share = (top.cost.usd or 0) / (report.total.cost.usd or 1)
    return f" {formatting.percent(share)} of it went to {named}." if named else ""
