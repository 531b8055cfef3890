"""Alert on each failure mode for as long as it is new."""

import re
from datetime import timedelta

from spanbook.features.alerts.context import Context, page_of
from spanbook.features.alerts.results import Alert, RuleState
from spanbook.features.alerts.rules import NewFailureMode, parse_age
from spanbook.features.releases.tasks import as_labels
from spanbook.features.shared.figures import moment
from spanbook.features.triage.results import NewMode
from spanbook.model.records import SECOND
from spanbook.model.wording import counted

# With fewer runs before the window, any mode might be new by chance.
_LEAST_EARLIER_RUNS = 20
_ERROR_CLASS = re.compile(r"[\w.]+(?=:|$)")


def check_failure_modes(rule: NewFailureMode, context: Context) -> RuleState:
    from spanbook.features.triage.new_modes import modes_first_seen_since

    scope, since_ns = context.scope(rule), context.now_ns - parse_age("window", rule.window)
    # Only the latest runs are looked at, so on a busy store a rare mode comes and goes.
    alerts = {each.key: each for each in context.firing if each.until and each.until > moment(context.now_ns)}
    condition, parameters = scope.metrics_sql()
    [(earlier,)] = context.snapshot.rows(
        f"SELECT count(*) FROM runs WHERE {condition} AND start_ns < {since_ns:d}", parameters
    )
    doubt = None
    if earlier < _LEAST_EARLIER_RUNS:
        doubt = f"it needs {_LEAST_EARLIER_RUNS} runs older than {rule.window} to compare with, and has {earlier}"
    else:
        for mode in modes_first_seen_since(context.snapshot, scope, context.settings, since_ns):
            if mode.runs >= rule.min_runs and mode.absent_from >= _LEAST_EARLIER_RUNS:
                alerts.setdefault(mode.id, _alert(rule, mode, context))
            elif mode.runs >= rule.min_runs:
                doubt = f"{_title(mode)} may be new, but only {counted(mode.absent_from, 'earlier run')} could show it"
    if alerts:
        detail = " ".join(alert.summary for alert in alerts.values())
        return RuleState(rule.id, rule.kind, "firing", detail, list(alerts.values()))
    if doubt:
        return RuleState(rule.id, rule.kind, "unknown", doubt)
    return RuleState(rule.id, rule.kind, "ok", f"no failure mode is new in the last {rule.window}")


def _alert(rule: NewFailureMode, mode: NewMode, context: Context) -> Alert:
    window = timedelta(seconds=parse_age("window", rule.window) // SECOND)
    seen = f"in {counted(mode.runs, 'run')}, and in none of {mode.absent_from:,} before"
    return Alert(
        key=mode.id,
        summary=f"New failure mode: {_title(mode)}, {seen}.",
        page=page_of("/triage", as_labels(rule.where), mode=mode.id),
        where={"tool": mode.tool} if mode.tool else {},
        examples=mode.examples,
        until=(mode.first_seen or moment(context.now_ns)) + window,
    )


def _title(mode: NewMode) -> str:
    """Name a mode with its error's class but not its message, which may have words of a conversation."""
    error = _ERROR_CLASS.match(mode.template or "")
    return mode.kind + (f" in {mode.tool}" if mode.tool else "") + (f" ({error[0]})" if error else "")
